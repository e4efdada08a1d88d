//! A scripted turn made ready for one request: ids minted and reasoning signed.

use super::{Context, Dialect};
use crate::json::arguments;
use crate::provider::reply::Part;
use crate::{Call, Finish, Host, Item, Role, Usage};

pub(crate) struct Turn {
    pub parts: Vec<Part>,
    pub finish: Finish,
    pub usage: Usage,
    /// Gemini signs the turn, not a reasoning part.
    pub signature: Option<String>,
}

impl Turn {
    pub fn new(context: &Context, mut parts: Vec<Part>, finish: Option<Finish>, usage: Usage) -> Self {
        let dialect = context.dialect();
        let mut history = context.transcript.items.clone();
        for (index, part) in parts.iter_mut().enumerate() {
            match part {
                Part::Text(text) => history.push(Item::Text(Role::Assistant, text.clone())),
                Part::Call { id, name, arguments: text } => {
                    if id.as_deref() == Some("") {
                        *id = mint_id(context, index);
                    }
                    let id = id.clone().unwrap_or_default();
                    history.push(Item::Call(Call { id, name: name.clone(), arguments: arguments(text) }));
                }
                Part::Reasoning { text, signature, .. } => {
                    let signed = match dialect {
                        Dialect::Anthropic | Dialect::Bedrock => text.clone(),
                        Dialect::OpenAiResponses => super::responses::item_id("rs", context.serial, true, index),
                        Dialect::OpenAiChat if context.host == Host::OpenRouter => text.clone(),
                        _ => continue,
                    };
                    *signature = context.signer.sign(&signed, context.transcript, &history);
                    history.push(Item::Reasoning { text: text.clone(), signature: Some(signature.clone()) });
                }
                Part::Native(_) => {}
            }
        }
        let calls = parts.iter().any(|part| matches!(part, Part::Call { .. }));
        let reasons = parts.iter().any(|part| matches!(part, Part::Reasoning { .. }));
        let signs = dialect == Dialect::Gemini && (reasons || (calls && super::gemini::version(context) >= 3.0));
        Self {
            parts,
            finish: finish.unwrap_or(if calls { Finish::ToolUse } else { Finish::EndTurn }),
            usage,
            signature: signs.then(|| context.signer.sign("", context.transcript, &history)),
        }
    }

    pub fn signatures(&self) -> Vec<String> {
        let of_parts = self.parts.iter().filter_map(|part| match part {
            Part::Reasoning { signature, .. } if !signature.is_empty() => Some(signature.clone()),
            _ => None,
        });
        of_parts.chain(self.signature.clone()).collect()
    }

    /// The dialect's word for the finish, given its words in the order of [`Finish`].
    pub fn finish_word<'a>(&'a self, words: [&'a str; 6]) -> &'a str {
        match &self.finish {
            Finish::EndTurn => words[0],
            Finish::ToolUse => words[1],
            Finish::MaxTokens => words[2],
            Finish::StopSequence => words[3],
            Finish::Refusal => words[4],
            Finish::ContentFilter => words[5],
            Finish::Raw(word) => word,
        }
    }

    /// Input tokens that touched no cache.
    pub fn fresh_input(&self) -> u64 {
        self.usage.input.saturating_sub(self.usage.cache_read + self.usage.cache_write)
    }

    /// Output tokens that are not reasoning.
    pub fn visible_output(&self) -> u64 {
        self.usage.output.saturating_sub(self.usage.reasoning)
    }
}

fn mint_id(context: &Context, index: usize) -> Option<String> {
    let prefix = match context.dialect() {
        Dialect::Gemini if super::gemini::version(context) < 3.0 => return None,
        Dialect::Anthropic => "toolu_",
        Dialect::Bedrock if context.model().contains("mistral") => "",
        Dialect::Bedrock => "tooluse_",
        Dialect::Cohere => "tool_",
        _ if context.host == Host::Mistral => "",
        _ => "call_",
    };
    // Real hosts never repeat one another's ids, so the host's place in the list is part of it.
    Some(format!("{prefix}{}{:05}{index:03}", char::from(b'A' + context.host as u8), context.serial % 100_000))
}

/// Arguments for a dialect that carries them as an object, which cannot hold malformed text.
pub(super) fn argument_object(text: &str) -> serde_json::Value {
    serde_json::from_str(text).unwrap_or_else(|_| serde_json::json!({}))
}
