//! The record of an ended run, without the texts that its transcript has, or that it would hold twice.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use toolgate_model::Run;
use toolgate_model::transcript::{Piece, Recorder, Slot, main_text};
use toolgate_wire::Error;
use toolgate_wire::json::Text;

use super::read::Slots;
use crate::db::{Db, damaged, from_json};

/// A condensed record starts with this field.
const FIELD: &[u8] = br#"{"omitted":"#;
const MIN_REPEAT_BYTES: usize = 32;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Omitted {
    /// The system prompt is the transcript's first block.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    system: bool,
    /// The input starts with the transcript's template.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    template: bool,
    /// The input ends with the transcript's messages from this position on.
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<usize>,
    /// The messages are the transcript's reply from this position on.
    messages: Option<usize>,
    /// Pairs of a position in [`repeats`] and the position of the message that has the same text.
    repeats: Vec<(usize, usize)>,
}

#[derive(Deserialize)]
struct Condensed {
    omitted: Omitted,
}

/// The fields that may repeat the text of one of the run's messages.
fn repeats(run: &mut Run) -> impl Iterator<Item = &mut Text> {
    let attempts = run.responses.iter_mut().map(|attempt| &mut attempt.text_response);
    let calls = run.tool_calls.iter_mut().flat_map(|call| [&mut call.arguments].into_iter().chain(&mut call.result));
    [&mut run.output].into_iter().chain(attempts).chain(calls)
}

/// A record's JSON, and the piece that its messages moved to.
type RecordAndReply = (Vec<u8>, Option<Piece>);

/// `None` if the run shares no messages.
pub(crate) fn condense(run: &Run, recorder: &Recorder) -> Result<Option<RecordAndReply>, Error> {
    let Some((template, shared)) = recorder.shared_messages() else { return Ok(None) };
    let (mut bare, mut omitted) = (run.clone(), Omitted::default());

    // A text's copies share its bytes, so its address finds it without reading it.
    let address = |text: &Text| (text.escaped().as_ptr().addr(), text.escaped().len());
    let texts = run.messages.iter().enumerate().filter_map(|(at, message)| Some((address(main_text(message)?), at)));
    let texts: HashMap<_, _> = texts.filter(|((_, length), _)| *length >= MIN_REPEAT_BYTES).collect();
    for (position, text) in repeats(&mut bare).enumerate() {
        if let Some(message) = texts.get(&address(text)) {
            omitted.repeats.push((position, *message));
            *text = Text::EMPTY;
        }
    }

    let is_first_block = |prompt: &mut Text| recorder.system().first().map(address) == Some(address(prompt));
    omitted.system = bare.system_prompt.take_if(is_first_block).is_some();
    let same = bare.input.iter().rev().zip(shared.iter().rev()).take_while(|(kept, shared)| kept == shared).count();
    bare.input.truncate(bare.input.len() - same);
    omitted.input = (same > 0).then(|| shared.len() - same);
    omitted.template = !template.is_empty() && bare.input.starts_with(template);
    bare.input.drain(..usize::from(omitted.template));
    let reply = recorder.reply(&run.messages);
    if reply.is_some() {
        (bare.messages, omitted.messages) = (Vec::new(), Some(shared.len()));
    }

    let mut record = Vec::with_capacity(2048);
    record.extend_from_slice(FIELD);
    serde_json::to_writer(&mut record, &omitted).map_err(damaged)?;
    let opening_brace = record.len();
    serde_json::to_writer(&mut record, &bare).map_err(damaged)?;
    record[opening_brace] = b',';
    Ok(Some((record, reply)))
}

pub(crate) fn is_condensed(record: &[u8]) -> bool {
    record.starts_with(FIELD)
}

/// A stored record, whole again if it was condensed. `None` if the run has been deleted meanwhile.
pub(crate) fn read_record(db: &mut Db, record: &[u8]) -> Result<Option<Run>, Error> {
    let mut run: Run = from_json(record)?;
    if !is_condensed(record) {
        return Ok(Some(run));
    }
    let (Condensed { omitted }, slots) = (from_json(record)?, Slots::read(db, &run.id)?);
    if !slots.has(Slot::Messages) {
        return Ok(None);
    }
    if omitted.system {
        run.system_prompt = slots.values(db, Slot::System, 0)?.into_iter().next();
    }
    if omitted.template {
        run.input.splice(..0, slots.values(db, Slot::Template, 0)?);
    }
    if let Some(from) = omitted.input {
        run.input.append(&mut slots.values(db, Slot::Messages, from)?);
    }
    if let Some(from) = omitted.messages {
        run.messages = slots.values(db, Slot::Reply, from)?;
    }
    let texts =
        omitted.repeats.iter().map(|(at, message)| Some((*at, main_text(run.messages.get(*message)?)?.clone())));
    let mut texts: HashMap<_, _> =
        texts.collect::<Option<_>>().ok_or_else(|| damaged("a record names a missing message"))?;
    for (position, text) in repeats(&mut run).enumerate() {
        texts.remove(&position).into_iter().for_each(|original| *text = original);
    }
    Ok(Some(run))
}
