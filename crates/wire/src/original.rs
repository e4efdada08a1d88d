//! A client's request as it was written, and what was noted while it was read.
//!
//! A model of the client's dialect is forwarded this, with as few changes as it needs. For any other model the notes say
//! what the translation loses. Items are the entries of the request's `messages` or `input`, counted from 0.

use serde::{Deserialize, Serialize};

use crate::catalog::{Model, PriceOptions};
use crate::dialect::Dialect;
use crate::json::{Json, Text};
use crate::spelling::Spellings;
use crate::{Document, Error, Reason, Source, ToolUse};

/// The headers that turn features on, by the dialect that has them.
const FEATURE_HEADERS: [(Dialect, &str); 6] = [
    (Dialect::Anthropic, "anthropic-beta"),
    (Dialect::Anthropic, "anthropic-version"),
    (Dialect::OpenaiChat, "openai-beta"),
    (Dialect::OpenaiResponses, "openai-beta"),
    (Dialect::OpenaiResponses, "x-codex-beta-features"),
    (Dialect::OpenaiResponses, "x-openai-internal-codex-responses-lite"),
];
/// The last labels of names that only a private network resolves.
const PRIVATE_SUFFIXES: [&str; 8] = ["localhost", "local", "internal", "lan", "home", "corp", "svc", "arpa"];

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Original {
    pub dialect: Dialect,
    /// False where the gateway writes much of the request itself, as for a flow.
    pub forwards_request: bool,
    /// False where the client's reply has to be written from the run's record.
    pub forwards_reply: bool,
    /// The models that the request asks its provider to use as well, such as its fallbacks.
    pub other_models: Vec<Text>,
    pub(crate) body: Json,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) notes: Notes,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Notes {
    /// The top-level fields that the neutral form has no place for.
    pub fields: Vec<Extra>,
    /// The other fields that it has no place for, by path.
    pub unread: Vec<String>,
    /// The items that have such a field.
    pub lossy_items: Vec<u32>,
    /// What cannot be translated at all, with its item if it is in one.
    pub obstacles: Vec<(Option<u32>, Error)>,
    /// The type of an item that only the client's dialect can carry.
    pub bound_by: Option<Text>,
    /// The fields that name something which the provider stores, each with its path.
    pub provider_state: Vec<(String, String)>,
    /// The items that hold the gateway's own ids or tokens, which no provider may get.
    pub gateway_items: Vec<u32>,
    /// The items that no message of the prompt stands for.
    pub silent_items: Vec<u32>,
    pub item_count: u32,
    /// How many items are in the prompt's `system`, and how many blocks that has in all.
    pub system_items: usize,
    pub system_blocks: usize,
    /// The system messages of the responses that this one continues.
    pub earlier_system: Vec<Text>,
    /// The client's tools come first among the prompt's.
    pub tool_count: usize,
    pub tool_use: ToolUse,
    pub spellings: Spellings,
    /// It has more than plain functions and messages: only a host with OpenAI's own features takes it as it is.
    pub is_extended: bool,
    pub forces_hosted_tool: bool,
    /// Claude Code opens `system` with a line that differs on every request, and that only Anthropic reads.
    pub has_billing_line: bool,
    pub has_document_url: bool,
    pub price_options: PriceOptions,
    /// How many answers it asks for, if more than one.
    pub choices: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Extra {
    pub name: String,
    pub value: Json,
    pub importance: Importance,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Importance {
    /// It can be left out, with a warning.
    Hint,
    /// The answer would be another without it.
    Essential,
    /// It asks for something that only the provider's own reply can hold.
    ShapesReply,
}

impl Original {
    pub(crate) fn new(dialect: Dialect, body: Json, notes: Notes, other_models: Vec<Text>) -> Self {
        Self { dialect, forwards_request: true, forwards_reply: true, other_models, body, headers: Vec::new(), notes }
    }

    /// Keeps the client's headers that turn features on. `value` gives the header of a name.
    pub fn keep_headers<E>(&mut self, value: impl Fn(&'static str) -> Result<String, E>) -> Result<(), E> {
        for (_, name) in FEATURE_HEADERS.into_iter().filter(|(dialect, _)| *dialect == self.dialect) {
            self.headers.extend(Some(value(name)?).filter(|it| !it.is_empty()).map(|it| (name.to_owned(), it)));
        }
        Ok(())
    }

    pub(crate) fn headers(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let known = |sent: &str| FEATURE_HEADERS.into_iter().map(|(_, name)| name).find(|name| *name == sent);
        self.headers.iter().filter_map(move |(name, value)| Some((known(name)?, value.as_str())))
    }

    pub(crate) fn is_for(&self, model: &Model) -> bool {
        model.dialect == Some(self.dialect)
    }

    /// Refuses a request that this model cannot be given.
    pub(crate) fn check(&self, model: &Model) -> Result<(), Error> {
        let is_own = self.is_for(model);
        let is_allowed = |name: &String| is_own && model.quirks.passes.contains(name);
        if let Some((name, path)) = self.notes.provider_state.iter().find(|(name, _)| !is_allowed(name)) {
            return Err(refuse_provider_state(name, path));
        }
        if let Some(kind) = self.notes.bound_by.as_ref().filter(|_| !is_own) {
            let problem = format!("the conversation has a `{:.64}`, which {} cannot read", kind.decode(), model.id);
            return Err(Error::invalid("model", problem));
        }
        for Extra { name, importance, .. } in &self.notes.fields {
            let problem = match importance {
                Importance::Hint => continue,
                _ if !is_own => {
                    format!("{} cannot honour it. Leave it out, or choose a model of this dialect", model.id)
                }
                _ if model.quirks.refuses(name) => format!("{} does not take it. Leave it out", model.id),
                Importance::ShapesReply if !self.forwards_reply => {
                    "it cannot be honoured beside stored tools, a flow or an `Idempotency-Key`".to_owned()
                }
                _ => continue,
            };
            return Err(Error::invalid(name, problem));
        }
        if is_own && self.forwards_request { Ok(()) } else { self.check_translatable() }
    }

    pub(crate) fn check_translatable(&self) -> Result<(), Error> {
        self.notes.obstacles.first().map_or(Ok(()), |(_, refusal)| Err(refusal.clone()))
    }

    /// Whether the provider can have this file of the request as it stands, unfetched and unread.
    pub(crate) fn can_forward(&self, document: &Document, model: &Model) -> bool {
        let reads = |prefix: &str| model.capabilities.media_types.iter().any(|kind| kind.starts_with(prefix));
        let Source::Url(url) = &document.source else { return false };
        !model.quirks.forward.refuses_urls
            && reads("image/")
            && (reads("application/pdf") || !self.notes.has_document_url)
            && is_public_name(url)
    }
}

/// Any other address is left to the gateway's own guard, since a provider inside the network might reach it.
fn is_public_name(url: &str) -> bool {
    let Ok(url) = url::Url::parse(url) else { return false };
    let suffix = url.domain().and_then(|name| name.trim_end_matches('.').rsplit_once('.')).map(|(_, suffix)| suffix);
    url.scheme() == "https" && url.port().is_none() && suffix.is_some_and(|it| !PRIVATE_SUFFIXES.contains(&it))
}

fn refuse_provider_state(name: &str, path: &str) -> Error {
    let (reason, way_out) = match name {
        "thread" => (Reason::ThreadUnsupported, "Send the whole conversation"),
        "previous_response_id" => (Reason::StateExpired, "Name a stored response of this gateway"),
        "conversation" => (Reason::InvalidRequest, "Use `previous_response_id`"),
        "prompt" => (Reason::InvalidRequest, "Use a flow, as `flow/NAME`"),
        _ => (Reason::InvalidRequest, "Send the file's bytes or its URL"),
    };
    let message = format!(
        "`{path}`: it names something that a provider stores, which all of this gateway's keys would share. {way_out}, or \
         list `{name}` in `quirks.passes` for a provider of this dialect."
    );
    Error::new(reason, message)
}

#[cfg(test)]
mod tests {
    use super::is_public_name;

    #[test]
    fn only_a_public_name_is_left_for_the_provider_to_fetch() {
        assert!(is_public_name("https://pictures.example.com/a.png?size=2"));
        for url in [
            "http://example.com/",
            "https://example.com:81/",
            "https://127.0.0.1/",
            "https://[::1]/",
            "https://db/",
            "https://db.internal./",
        ] {
            assert!(!is_public_name(url), "{url}");
        }
    }
}
