//! Keeps a secret that an endpoint wrote into a file from the model and from the caller.

use toolgate_files::{Format, Processor, Task};
use toolgate_model::Mask;
use toolgate_tools::encoding::offload;
use toolgate_wire::{Document, Error, Source};

use super::{Made, RunFiles};

pub(crate) enum Found {
    Nothing,
    /// The document is now the file's text, with the secret masked.
    Masked,
    /// The secret is in bytes that cannot be edited.
    Embedded,
}

/// Most files are compressed, so their text is searched even when the model would read them as they are.
pub(crate) async fn hide_secrets(files: &RunFiles<'_>, mask: &Mask, document: &mut Document) -> Result<Found, Error> {
    let mut masked = false;
    for label in [&mut document.name, &mut document.media_type].into_iter().flatten() {
        masked |= mask.apply(label);
    }
    let Some(mut content) = files.content(document).await? else { return Ok(Found::Nothing) };
    let format = content.file.format;
    let converter = Processor::fitting(format).filter(|_| format != Format::Text && !format.is_image());
    for processor in format.is_text().then_some(Processor::Text).into_iter().chain(converter) {
        let verdict = files.work(&content, Task::Extract(processor)).await?;
        let Ok(made) = verdict.and_then(Made::into_text) else { continue };
        let mask = Mask::clone(mask);
        let cleaned = offload(made.text.escaped().len(), move || {
            let mut text = made.text.to_string();
            let found = mask.apply(&mut text);
            // Markdown escapes the punctuation in a secret.
            let mut unescaped = text.replace('\\', "");
            if mask.apply(&mut unescaped) { Some(unescaped.into()) } else { found.then(|| text.into()) }
        });
        let Some(cleaned) = cleaned.await? else { continue };
        let media_type = if processor == Processor::Text { &content.file.media_type } else { "text/markdown" };
        (document.media_type, document.source) = (Some(media_type.to_owned()), Source::Text(cleaned));
        content = files.content(document).await?.unwrap_or(content);
        masked = true;
    }
    let mask = mask.clone();
    let is_embedded = offload(content.size, move || mask.finds(&content.bytes())).await?;
    Ok(match (is_embedded, masked) {
        (true, _) => Found::Embedded,
        (false, true) => Found::Masked,
        (false, false) => Found::Nothing,
    })
}
