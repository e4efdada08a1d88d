//! State in a form that fits a dialect's own field for a signature, and that still names its issuer.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use bytestring::ByteString;
use serde::Deserialize;

use crate::json::writer::{self, Serde};
use crate::json::{self, Json, Text};
use crate::{Message, Part, State};

const MAGIC: &[u8] = b"toolgate1";
/// [`MAGIC`] in base64. The whole token is base64, because some clients decode a signature.
const PREFIX: &str = "dG9vbGdhdGUx";

#[derive(Default, Deserialize)]
pub(crate) struct Token {
    pub state: Option<State>,
    #[serde(default)]
    pub opaque: bool,
    /// A signature holds only beside these very words, and clients trim or drop what they see as a summary.
    pub text: Option<Text>,
    /// For a call that is shown under a marker: that, and the id that its model knows it by.
    pub call: Option<(Text, Text)>,
    /// With a turn's first call: the state of each of the turn's texts, which have no field for it.
    #[serde(default)]
    pub of_texts: Vec<Option<State>>,
}

impl Token {
    pub fn write(&self) -> Text {
        let mut bytes = MAGIC.to_vec();
        writer::object(&mut bytes, |token| {
            token.optional("state", self.state.as_ref().map(Serde));
            token.optional("opaque", self.opaque.then_some(true)).optional("text", self.text.as_ref());
            if let Some((shown, own)) = &self.call {
                token.field("call", [shown, own].as_slice());
            }
            token.optional("of_texts", (!self.of_texts.is_empty()).then_some(Serde(&self.of_texts)));
        });
        STANDARD.encode(bytes).into()
    }

    /// `None` if it is not the gateway's. A damaged one holds nothing, so that it reaches no provider.
    pub fn read(text: &Text) -> Option<Self> {
        let parse = || {
            let bytes = STANDARD.decode(&text.decode()[PREFIX.len()..]).ok()?;
            json::parse(&ByteString::try_from(bytes).ok()?).ok()
        };
        text.escaped().starts_with(PREFIX).then(|| parse().unwrap_or_default())
    }

    pub fn into_thought(self, text: Text) -> Message {
        let part = if self.opaque { Part::Opaque } else { Part::Reasoning(self.text.unwrap_or(text)) };
        Message { state: self.state, ..part.into() }
    }
}

/// State that a client got straight from a provider, in the field of this name. See [`State::is_for`].
pub(crate) fn unissued(field: &str, value: Json) -> Option<State> {
    Some(State { issuer: format!("*{field}").into(), value: Some(value), preface: None })
}
