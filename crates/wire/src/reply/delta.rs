//! The pieces in which a turn is streamed.

use serde::{Deserialize, Serialize};

use super::ProviderEvent;
use crate::json::Text;
use crate::{Call, Message, Part};

/// A piece of a turn that is still being written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delta {
    /// Tells the parts of one turn apart.
    pub part: usize,
    pub kind: DeltaKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DeltaKind {
    Content(Text),
    Reasoning(Text),
    /// The fragments of one call, joined, are its arguments.
    Call {
        id: Text,
        name: Text,
        arguments: Text,
    },
    /// A reasoning or opaque part, or a text that has state, is complete: here it is, with its state.
    Sealed(Box<Message>),
    /// Only the clients of the compatible routes have a use for these.
    Provider(Box<ProviderEvent>),
}

impl Delta {
    /// The deltas of a turn that was not streamed as it was written.
    pub fn replay(messages: &[Message]) -> impl Iterator<Item = Self> {
        messages.iter().enumerate().flat_map(|(part, message)| {
            let text = match message.part.clone() {
                Part::Content(text) => Some(DeltaKind::Content(text)),
                Part::Reasoning(text) if !text.is_empty() => Some(DeltaKind::Reasoning(text)),
                Part::Call(Call { id, name, arguments }) => Some(DeltaKind::Call { id, name, arguments }),
                _ => None,
            };
            let has_state = message.content().is_some() && message.state.is_some();
            let seal = (has_state || matches!(message.part, Part::Reasoning(_) | Part::Opaque))
                .then(|| DeltaKind::Sealed(Box::new(message.clone())));
            let state = message.state.clone().filter(|_| message.call().is_some());
            let state = state.map(|state| DeltaKind::Provider(Box::new(ProviderEvent::CallState(state))));
            state.into_iter().chain(text).chain(seal).map(move |kind| Self { part, kind })
        })
    }
}
