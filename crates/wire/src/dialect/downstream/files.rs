//! The ways in which clients spell a file.

use percent_encoding::percent_decode_str;

use crate::json::Text;
use crate::{Document, Processing, Source};

pub(crate) fn document(name: Option<Text>, media_type: Option<String>, source: Source) -> Document {
    let media_type = media_type.map(|kind| kind.trim().to_ascii_lowercase()).filter(|kind| !kind.is_empty());
    Document { name: name.map(|name| name.to_string()), media_type, source, processing: Processing::Auto }
}

/// A data URL, or an address for the gateway to fetch.
pub(crate) fn from_url(name: Option<Text>, url: &Text) -> Document {
    from_data_url(&name, url).unwrap_or_else(|| document(name, None, Source::Url(url.decode().trim().to_owned())))
}

/// A data URL, or bare base64.
pub(crate) fn from_data(name: Option<Text>, data: Text) -> Document {
    from_data_url(&name, &data).unwrap_or_else(|| document(name, None, Source::Base64(data)))
}

/// OpenAI names a sound's format by its extension.
pub(crate) fn from_audio(format: Option<Text>, data: Text) -> Document {
    let kind = format.map(|format| if format == "mp3" { "audio/mpeg".to_owned() } else { format!("audio/{format}") });
    from_data_url(&None, &data).unwrap_or_else(|| document(None, kind, Source::Base64(data)))
}

fn from_data_url(name: &Option<Text>, url: &Text) -> Option<Document> {
    url.escaped().trim_start().get(..5).filter(|scheme| scheme.eq_ignore_ascii_case("data:"))?;
    let (head, data) = url.split_at_comma()?;
    let head = head.decode().trim().to_ascii_lowercase();
    let media_type = head.strip_prefix("data:")?.split(';').next().map(str::to_owned);
    let source = match head.ends_with(";base64") {
        true => Source::Base64(data),
        false => Source::Text((&*percent_decode_str(&data.decode()).decode_utf8_lossy()).into()),
    };
    Some(document(name.clone(), media_type, source))
}
