//! What the dialects that clients speak have in common.
//!
//! ```text
//! body ─▶ Client::read ─▶ Request ─▶ restore (from the log) ─▶ Prompt
//! messages, deltas ─▶ View, Relay ─▶ Block ─▶ Client ─▶ body, events
//! a provider's own reply ─▶ Relay ─▶ Client ─▶ body, events
//! ```

pub(crate) mod fields;
pub(super) mod files;
pub(super) mod intake;
pub(super) mod marker;
pub(super) mod openai;
mod queue;
mod relay;
mod restore;
pub(super) mod settings;
pub(super) mod token;
pub(super) mod toolbox;
pub(super) mod view;

use bytes::Bytes;

pub use self::marker::{Need, named_runs, run_of_response};
pub use self::relay::Relay;
pub use self::restore::{Recorded, restore};
pub use self::view::{Block, View};
pub use super::anthropic::respond::MessagesClient;
pub use super::openai_chat::respond::ChatClient;
pub use super::openai_responses::respond::ResponsesClient;
use crate::json::writer::Encode;
use crate::json::{Json, Members, Text};
use crate::reply::Frame;
use crate::{Error, Prompt, State, Usage, Warnings};

/// The fields of the native API that errors and warnings speak of, and that these dialects call something else.
pub const NATIVE_NAMES: [&str; 5] = ["maxTokens", "topP", "parallelToolCalls", "toolUse", "responseSchema"];

/// A message with its fields under the names that the client knows them by.
pub fn respell<C: Client>(message: &str) -> String {
    let names = NATIVE_NAMES.into_iter().zip(C::NAMES);
    let rename = |text: String, (native, own)| text.replace(&format!("`{native}`"), &format!("`{own}`"));
    names.fold(message.replace("`parameters.", "`"), rename)
}

/// The sources that a text cites, in the form of OpenAI's Responses.
pub fn annotations(state: &Option<State>) -> Vec<Json> {
    #[derive(serde::Deserialize)]
    struct Cited {
        #[serde(default)]
        annotations: Vec<Json>,
    }
    let cited = state.as_ref().and_then(|state| state.value.as_ref()?.parse::<Cited>().ok());
    cited.map(|cited| cited.annotations).unwrap_or_default()
}

/// A client's request, in neutral terms.
#[derive(Debug, Default)]
pub struct Request {
    pub model: Text,
    pub stream: bool,
    /// Its opening system messages are still among its messages: see [`Prompt::lift_system`].
    pub prompt: Prompt,
    pub warnings: Warnings,
    /// The client's own user.
    pub user: Option<Text>,
    /// The client's own labels for the request.
    pub metadata: Option<Json>,
    /// The response that this one continues.
    pub previous: Option<Text>,
    pub keep: Keep,
    /// The client does not wait for the answer, and reads it later.
    pub background: bool,
    /// It asks for a summary that is to replace the conversation.
    pub compacts: bool,
}

/// Whether a later request may name this one in place of repeating it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Keep {
    #[default]
    No,
    /// The dialect's default, which says nothing of what the client means to do.
    Perhaps,
    Yes,
}

/// The run that a reply tells of.
#[derive(Clone, Copy)]
pub struct Head<'a> {
    pub run_id: &'a str,
    /// In seconds since 1970.
    pub created: i64,
}

#[derive(Clone, Copy)]
pub struct Ending<'a> {
    pub usage: &'a Usage,
    /// In seconds since 1970.
    pub completed: i64,
    /// The `toolgate` field.
    pub report: &'a Json,
}

/// The half of a dialect that faces a client. A value is one request's reply, and each method appends to `out`.
///
/// A stream is `start`, then for each block `open`, its words and `close`, then `finish` or `fail`.
pub trait Client: Sized + Send + 'static {
    /// The dialect has no standard place for reasoning, so most clients do not send it back.
    const FORGETFUL: bool = false;
    /// It has a place for [`annotations`].
    const ANNOTATES: bool = true;
    /// Where its SDKs look for a request's id, if not in `X-Request-Id`.
    const ID_HEADER: Option<&'static str> = None;

    /// What it calls each of [`NATIVE_NAMES`].
    const NAMES: [&'static str; 5];

    fn read(body: Bytes, max_nesting: usize) -> Result<(Request, Self), Error>;

    /// Whether the dialect's own fields hold all of this state of a call.
    fn spells(_: &State) -> bool {
        false
    }

    fn whole(&self, head: Head<'_>, blocks: &[Block], ending: Ending<'_>, out: &mut Vec<u8>);

    fn error(error: &Error, report: Option<&Json>, out: &mut Vec<u8>);

    /// `input` has the counts that are known or estimated so far.
    fn start(&mut self, head: Head<'_>, input: &Usage, out: &mut Vec<u8>);

    /// A text or a thought may be empty as yet.
    fn open(&mut self, block: &Block, out: &mut Vec<u8>);

    /// More of the open block's text, or of its arguments.
    fn words(&mut self, words: &Text, out: &mut Vec<u8>);

    /// All the words of a block that has just been opened.
    fn all_words(&mut self, block: &Block, out: &mut Vec<u8>) {
        block.words().filter(|words| !words.is_empty()).into_iter().for_each(|words| self.words(words, out));
    }

    /// `block` has its state by now, but need not repeat its words.
    fn close(&mut self, block: &Block, out: &mut Vec<u8>);

    /// Leaves the open block, which is a call that was cut off, so that the client does not run it.
    fn abandon(&mut self, _out: &mut Vec<u8>) {}

    /// May come at any time, even before `start`.
    fn keep_alive(&mut self, head: Head<'_>, out: &mut Vec<u8>);

    /// Passes on a provider's own unstreamed reply.
    fn forward_whole(&self, _: Head<'_>, mut reply: Members, report: &Json, out: &mut Vec<u8>) {
        reply.set("toolgate", report).encode(out);
    }

    /// Passes on a provider's own event, with the `toolgate` field if there is a `report`.
    fn forward(&mut self, _: Head<'_>, frame: &Frame, report: Option<&Json>, out: &mut Vec<u8>) {
        match report.and_then(|report| Some((report, crate::json::parse::<Members>(&frame.data).ok()?))) {
            Some((report, mut event)) => frame.write(event.set("toolgate", report).to_json().as_str(), out),
            None => frame.write(&frame.data, out),
        }
    }

    /// Passes on the events that waited for the run's end.
    fn forward_end(&mut self, head: Head<'_>, frames: &[Frame], report: &Json, out: &mut Vec<u8>) {
        frames.iter().for_each(|frame| self.forward(head, frame, frame.is_closing().then_some(report), out));
    }

    /// The events from here on are the gateway's, after some that were forwarded.
    fn take_over(&mut self) {}

    fn finish(&mut self, ending: Ending<'_>, out: &mut Vec<u8>);

    fn fail(&mut self, error: &Error, ending: Ending<'_>, out: &mut Vec<u8>);
}
