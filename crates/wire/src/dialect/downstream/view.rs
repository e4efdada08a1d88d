//! What a client is shown of a run's messages.

use std::collections::HashSet;

use super::Client;
use super::marker::{self, Need};
use super::token::Token;
use crate::dialect::state::BlockState;
use crate::json::{Json, Text};
use crate::{Call, Message, Part, State};

/// One part of a reply.
#[derive(Clone, Debug)]
pub enum Block {
    Text {
        text: Text,
        state: Option<State>,
        /// A call that the client is not shown came between this and the text before it.
        after_gap: bool,
    },
    Thought {
        text: Text,
        /// Empty until the thought is complete.
        token: Text,
        /// It never had words to show.
        redacted: bool,
    },
    /// What a provider's own tool left, in the client's dialect.
    Native(Json),
    Call {
        call: Call,
        state: Option<State>,
        /// A client that sends this back spares the gateway a look at the log.
        token: Option<Text>,
    },
}

impl Block {
    pub(crate) fn words(&self) -> Option<&Text> {
        match self {
            Self::Text { text, .. } | Self::Thought { text, .. } => Some(text),
            Self::Call { call, .. } => Some(&call.arguments),
            Self::Native(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct View {
    /// The gateway may run calls. A thought is valid only beside them, so its state then stays in the log.
    pub runs_tools: bool,
    /// The reply must parse as JSON, so what the model said between rounds is left out.
    pub answer_only: bool,
    /// Only a model of the client's own dialect can serve the request.
    pub native: bool,
    /// The answer is a summary, and is shown as the one item that replaces the conversation.
    pub compacts: bool,
    /// An estimate, for a stream that opens before its provider has counted them.
    pub input_tokens: u64,
}

/// The calls that are left for the client to answer.
pub(super) fn open_calls(messages: &[Message]) -> impl Iterator<Item = (&Message, &Call)> {
    let answered: HashSet<_> = messages.iter().filter_map(Message::result).map(|result| &result.id).collect();
    let calls = messages.iter().filter_map(|message| Some((message, message.call()?)));
    calls.filter(move |(_, call)| !answered.contains(&call.id))
}

impl View {
    pub fn blocks<C: Client>(&self, run_id: &str, messages: &[Message]) -> Vec<Block> {
        if self.compacts && messages.iter().any(|message| message.content().is_some()) {
            let summary = Text::join(messages.iter().filter_map(Message::content), "");
            return vec![Block::Native(Json::object(|item| {
                item.field("type", "compaction").field("id", ["cmp_", marker::digits(run_id)].concat());
                item.field("encrypted_content", Token { text: Some(summary), ..Token::default() }.write());
            }))];
        }
        let mut calls = self.calls::<C>(run_id, messages, &[]).into_iter().peekable();
        let last_round = messages.iter().rposition(|message| message.result().is_some()).filter(|_| self.answer_only);
        let mut blocks = Vec::with_capacity(messages.len());
        let mut gap = false;
        for (position, message) in messages.iter().enumerate() {
            match &message.part {
                Part::Call(call) => match calls.next_if(|(id, _)| *id == call.id) {
                    Some((_, block)) => blocks.push(block),
                    None => gap = true,
                },
                Part::Content(_) if last_round.is_some_and(|last| position < last) => {}
                Part::Content(_) => blocks.extend(self.block(message, std::mem::take(&mut gap))),
                _ => blocks.extend(self.block(message, false)),
            }
        }
        blocks
    }

    /// For anything but a call.
    pub(super) fn block(&self, message: &Message, after_gap: bool) -> Option<Block> {
        let value = message.state.as_ref().and_then(|state| state.value.as_ref());
        let thought = |text: &Text, opaque| {
            let bare = |state: &State| State { issuer: state.issuer.clone(), value: None, preface: None };
            let state = if self.runs_tools { message.state.as_ref().map(bare) } else { message.state.clone() };
            let BlockState { signature, redacted, .. } = BlockState::of(value);
            let signed = signature.filter(|_| !self.runs_tools).map(|_| text.clone());
            let token = Token { state, opaque, text: signed, ..Token::default() }.write();
            Block::Thought { text: text.clone(), token, redacted: opaque || (text.is_empty() && redacted.is_some()) }
        };
        match &message.part {
            Part::Content(text) => Some(Block::Text { text: text.clone(), state: message.state.clone(), after_gap }),
            Part::Reasoning(text) => Some(thought(text, false)),
            Part::Opaque if self.native => value.cloned().map(Block::Native),
            Part::Opaque => Some(thought(&Text::EMPTY, true)),
            _ => None,
        }
    }

    /// The open calls, each after its own id. One is shown under a marker if the log may be needed to go on from it.
    /// Those in `streamed` keep the ids that the client has already seen.
    pub(super) fn calls<C: Client>(
        &self,
        run_id: &str,
        messages: &[Message],
        streamed: &[(Text, Block)],
    ) -> Vec<(Text, Block)> {
        let hides_calls = messages.iter().any(|message| message.result().is_some());
        let texts = || messages.iter().filter(|message| message.content().is_some()).map(|message| &message.state);
        // Citations are not needed to go on, but the id that ties a text to the reasoning before it is.
        let text_has_state = texts().flatten().any(|state| BlockState::of(state.value.as_ref()).citations.is_none());
        let may_lose_state =
            text_has_state || ((C::FORGETFUL || self.runs_tools) && messages.iter().any(|it| it.state.is_some()));
        // Such a dialect holds thoughts, then one text, then calls. Only the log keeps any other order.
        let rank = |message: &Message| u8::from(message.content().is_some()) + 2 * u8::from(message.call().is_some());
        let in_order = || messages.windows(2).all(|two| rank(&two[0]) < rank(&two[1]) + u8::from(rank(&two[1]) != 1));
        let can_carry = !self.runs_tools && (!C::FORGETFUL || in_order());

        let shown = open_calls(messages).enumerate().map(|(position, (message, call))| {
            let state = message.state.clone();
            let has_state = (may_lose_state && position == 0) || state.as_ref().is_some_and(|state| !C::spells(state));
            let need = if hides_calls { Some(Need::History) } else { has_state.then_some(Need::State) };
            let id = match streamed.iter().find(|(own, _)| *own == call.id) {
                Some((_, Block::Call { call: seen, .. })) => seen.id.clone(),
                _ => need.map_or_else(|| call.id.clone(), |need| marker::call_id(run_id, need, position)),
            };
            let token = (need.is_some() && can_carry).then(|| {
                let of_texts = texts().filter(|_| text_has_state && position == 0).cloned().collect();
                Token { state: state.clone(), call: Some((id.clone(), call.id.clone())), of_texts, ..Token::default() }
                    .write()
            });
            (call.id.clone(), Block::Call { call: Call { id, ..call.clone() }, state, token })
        });
        shown.collect()
    }
}
