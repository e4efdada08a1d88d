//! Rules of OpenAI-compatible hosts that hold on both Chat Completions and Responses.

use super::checks::{among, first_set};
use super::{Context, Verdict, gpt};
use crate::Host;

pub(super) fn check(context: &Context) -> Verdict {
    let (body, model) = (context.body, context.model());
    let forced = context.transcript.tool_choice.is_forced();
    match context.host {
        Host::Xai => {
            let reasons = !model.contains("non-reasoning");
            refuse_if!(
                gpt::effort(context) == Some("none")
                    && ["4.5", "4.6", "4.7"].iter().any(|version| model.contains(version)),
                "This model does not support `reasoning_effort` value `none`."
            );
            let argument = first_set(body, "stop presence_penalty frequency_penalty").unwrap_or_default();
            refuse_if!(reasons && !argument.is_empty(), "Argument not supported on this model: {argument}");
            refuse_if!(
                context.transcript.files().iter().any(|file| file.media_type == "image/gif"),
                "Unsupported image content type: image/gif"
            );
        }
        Host::DeepSeek => refuse_if!(
            context.strict && among(model, "deepseek-chat deepseek-reasoner"),
            "The supported API model names are deepseek-v4-pro or deepseek-flash, but you passed {model}."
        ),
        Host::Together => refuse_if!(
            forced && model.to_lowercase().contains("deepseek-v4"),
            "Thinking mode does not support this tool_choice"
        ),
        Host::Perplexity => refuse_if!(forced, "tool_choice is not supported"),
        _ => {}
    }
    Ok(())
}
