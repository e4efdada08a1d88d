//! Puts a turn's `reasoning_details` together again. A signature is valid only beside the whole of its text.

use serde::Deserialize;

use crate::Error;
use crate::json::writer::{Array, Object};
use crate::json::{Json, Text, TextBuf};
use crate::reply::failure;

#[derive(Deserialize)]
struct Fields {
    #[serde(rename = "type")]
    kind: Option<Text>,
    text: Option<Text>,
    summary: Option<Text>,
    signature: Option<Text>,
    id: Option<Text>,
    format: Option<Text>,
    index: Option<i64>,
}

struct Detail {
    /// As it came, for as long as it is one fragment.
    whole: Option<Json>,
    fields: Fields,
    words: TextBuf,
}

#[derive(Default)]
pub(super) struct Details(Vec<Detail>);

impl Details {
    /// Takes the details of one message or delta, and returns the words in them.
    pub fn add(&mut self, fragments: Vec<Json>) -> Result<Text, Error> {
        let mut said = TextBuf::default();
        for (position, whole) in fragments.into_iter().enumerate() {
            let fields: Fields = whole.parse().map_err(failure::unreadable)?;
            let words = fields.text.as_ref().or(fields.summary.as_ref()).cloned().unwrap_or_default();
            said.push(&words);
            match self.0.last_mut().filter(|last| position == 0 && last.is_continued_by(&fields)) {
                Some(last) => last.extend(fields, &words),
                None => {
                    let mut detail = Detail { whole: Some(whole), fields, words: TextBuf::default() };
                    detail.words.push(&words);
                    self.0.push(detail);
                }
            }
        }
        Ok(said.finish())
    }

    pub fn write(&self, list: &mut Array<'_>) {
        for detail in &self.0 {
            match &detail.whole {
                Some(whole) => list.item(whole),
                None => list.object(|object| detail.write(object)),
            }
        }
    }
}

impl Detail {
    fn is_continued_by(&self, next: &Fields) -> bool {
        let own = &self.fields;
        own.kind.as_ref().is_some_and(|kind| *kind == "reasoning.text" || *kind == "reasoning.summary")
            && own.signature.as_ref().is_none_or(Text::is_empty)
            && (&own.kind, own.index) == (&next.kind, next.index)
    }

    fn extend(&mut self, next: Fields, words: &Text) {
        self.whole = None;
        self.words.push(words);
        self.fields.signature = next.signature;
        self.fields.id = self.fields.id.take().or(next.id);
        self.fields.format = next.format.or(self.fields.format.take());
    }

    fn write(&self, object: &mut Object<'_>) {
        let Fields { kind, signature, id, format, index, .. } = &self.fields;
        let is_summary = kind.as_ref().is_some_and(|kind| *kind == "reasoning.summary");
        object
            .field("type", kind)
            .field(if is_summary { "summary" } else { "text" }, self.words.clone().finish())
            .optional("signature", signature.as_ref().filter(|signature| !signature.is_empty()))
            .optional("id", id.as_ref())
            .optional("format", format.as_ref())
            .optional("index", *index);
    }
}
