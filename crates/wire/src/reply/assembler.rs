//! Builds a turn from what a decoder finds, by the same rules for every dialect, whole or streamed.

mod scanning;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use self::scanning::Scanning;
use super::stops::Stops;
use super::{ModelTurn, Restore, failure};
use crate::catalog::Bill;
use crate::fit::scramble;
use crate::json::{Json, Text, TextBuf};
use crate::schema::Adapted;
use crate::{Call, Error, FinishReason, Message, Part, Resume, State, Usage, WarningReason, Warnings};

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
            text.into_iter().chain(seal).map(move |kind| Self { part, kind })
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PartId(usize);

struct Draft {
    kind: Kind,
    text: TextBuf,
    state: Option<Json>,
}

enum Kind {
    Content,
    Reasoning,
    Opaque,
    Call { id: Text, name: Text, reshaping: Option<Arc<Adapted>> },
}

pub(crate) struct Assembler {
    restore: Arc<Restore>,
    /// Makes minted ids differ from those of every other turn.
    seed: u64,
    drafts: Vec<Draft>,
    /// The provider's own numbers for the parts.
    slots: BTreeMap<u64, PartId>,
    call_ids: HashSet<Text>,
    /// `None` when nobody is listening.
    deltas: Option<Vec<Delta>>,
    /// How many drafts have been looked at for a `Sealed` delta.
    sealed: usize,
    received: usize,
    usage: Option<Usage>,
    finish: Option<FinishReason>,
    resume: Option<Resume>,
    closed: bool,
    lost_a_call: bool,
    scanning: Option<Box<Scanning>>,
    stops: Stops,
    pub bill: Bill,
    pub warnings: Warnings,
}

impl Assembler {
    pub fn new(restore: Arc<Restore>, seed: u64, with_deltas: bool) -> Self {
        Self {
            scanning: restore.in_text.clone().map(Scanning::new),
            restore,
            seed,
            drafts: Vec::new(),
            slots: BTreeMap::new(),
            call_ids: HashSet::default(),
            deltas: with_deltas.then(Vec::new),
            sealed: 0,
            received: 0,
            usage: None,
            finish: None,
            resume: None,
            closed: false,
            lost_a_call: false,
            stops: Stops::default(),
            bill: Bill::default(),
            warnings: Warnings::default(),
        }
    }

    pub fn open_content(&mut self) -> PartId {
        self.open(Kind::Content)
    }

    pub fn open_reasoning(&mut self) -> PartId {
        self.open(Kind::Reasoning)
    }

    /// Opens a call under the caller's name for its tool. An id that is missing or taken is replaced.
    pub fn open_call(&mut self, id: Option<Text>, name: Text) -> PartId {
        self.end_scan(false);
        let is_free = |id: &Text| !id.is_blank() && !self.restore.taken_ids.contains(id) && !self.call_ids.contains(id);
        let minted = || format!("call_{}", scramble(&self.drafts.len().to_le_bytes(), self.seed, 20)).into();
        let id = id.filter(is_free).unwrap_or_else(minted);
        self.call_ids.insert(id.clone());
        let original = self.restore.tools.get(&name);
        let reshaping = original.and_then(|original| original.reshaping.clone());
        let name = original.map_or(name, |original| original.name.clone());
        let part = self.open(Kind::Call { id: id.clone(), name: name.clone(), reshaping });
        self.emit(part, || DeltaKind::Call { id, name, arguments: Text::EMPTY });
        part
    }

    /// Something that only this provider understands, kept so that it can have it back.
    pub fn opaque(&mut self, state: Json) {
        let part = self.open(Kind::Opaque);
        self.set_state(part, state);
    }

    /// The model produced something, such as a picture, that no message can hold.
    pub fn unshown(&mut self, kind: &str) {
        let message = format!("The reply has a part of the kind `{kind:.64}`, which the gateway cannot show.");
        self.warnings.add(WarningReason::OutputNotShown, message);
    }

    /// The content part that came last, or a new one. For dialects that do not delimit their parts.
    pub fn current_content(&mut self) -> PartId {
        let is_scanned = self.was_scanned(PartId(self.drafts.len().saturating_sub(1)));
        self.last_if(|draft| is_scanned || matches!(draft.kind, Kind::Content)).unwrap_or_else(|| self.open_content())
    }

    /// The reasoning part that came last, or a new one.
    pub fn current_reasoning(&mut self) -> PartId {
        self.last_if(|draft| matches!(draft.kind, Kind::Reasoning)).unwrap_or_else(|| self.open_reasoning())
    }

    /// Remembers `part` under the provider's number for it.
    pub fn bind(&mut self, slot: u64, part: PartId) -> PartId {
        self.slots.insert(slot, part);
        part
    }

    pub fn at(&self, slot: u64) -> Option<PartId> {
        self.slots.get(&slot).copied()
    }

    /// Adds to a part's text, or to a call's arguments.
    pub fn append(&mut self, part: PartId, fragment: Text) {
        if fragment.is_empty() {
            return;
        }
        self.received += fragment.escaped().len();
        self.scan(part, fragment);
    }

    /// Adds a fragment, unless it comes after a stop sequence.
    fn write(&mut self, part: PartId, fragment: Text) {
        if self.restore.stops.is_empty() {
            return self.push(part, fragment);
        }
        match self.drafts[part.0].kind {
            _ if self.stops.matched => {}
            Kind::Content => {
                let ready = self.stops.pass(&self.restore.stops, part, &fragment);
                self.push(part, ready);
            }
            _ => self.push(part, fragment),
        }
    }

    fn push(&mut self, part: PartId, fragment: Text) {
        if fragment.is_empty() {
            return;
        }
        let draft = &mut self.drafts[part.0];
        draft.text.push(&fragment);
        let Some(deltas) = &mut self.deltas else { return };
        let kind = match &draft.kind {
            Kind::Content => DeltaKind::Content(fragment),
            Kind::Reasoning => DeltaKind::Reasoning(fragment),
            Kind::Call { id, name, reshaping: None } => {
                DeltaKind::Call { id: id.clone(), name: name.clone(), arguments: fragment }
            }
            // Arguments in the provider's shape would not add up to the ones that the caller gets.
            Kind::Call { .. } | Kind::Opaque => return,
        };
        deltas.push(Delta { part: part.0, kind });
    }

    pub fn has_text(&self, part: PartId) -> bool {
        !self.drafts[part.0].text.is_empty() || self.was_scanned(part) || self.stops.holds(part)
    }

    /// What the provider needs back with this part. Reasoning without state is never sent back.
    pub fn set_state(&mut self, part: PartId, state: Json) {
        self.drafts[part.0].state = Some(state);
    }

    /// Counts as [`Usage`] defines them. Touching them marks them as reported.
    pub fn usage(&mut self) -> &mut Usage {
        self.usage.get_or_insert_default()
    }

    /// The provider's reason. `EndTurn` and `ToolUse` are alike: the turn's parts decide between them.
    pub fn finish(&mut self, reason: FinishReason) {
        self.end_scan(reason.is_whole());
        self.finish = Some(if self.stops.matched { FinishReason::StopSequence } else { reason });
        self.seal();
    }

    /// The provider stopped early, and will go on if asked.
    pub fn pause(&mut self, resume: Resume) {
        self.finish(FinishReason::MaxTokens);
        self.resume = (!self.stops.matched).then_some(resume);
    }

    pub fn has_finished(&self) -> bool {
        self.finish.is_some()
    }

    /// The stream's last event has come.
    pub fn close(&mut self) {
        self.closed = true;
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed
    }

    pub(super) fn take_deltas(&mut self) -> impl Iterator<Item = Delta> {
        self.deltas.iter_mut().flat_map(|deltas| deltas.drain(..))
    }

    pub(super) fn progress(&self) -> (Option<Usage>, usize) {
        (self.usage, self.received)
    }

    fn open(&mut self, kind: Kind) -> PartId {
        self.seal();
        self.drafts.push(Draft { kind, text: TextBuf::default(), state: None });
        PartId(self.drafts.len() - 1)
    }

    /// Clients that take one block at a time need a block's signature before the next one starts.
    fn seal(&mut self) {
        if let Some((part, held)) = self.stops.release() {
            self.push(part, held);
        }
        while self.deltas.is_some() && self.sealed < self.drafts.len() {
            let (part, draft) = (PartId(self.sealed), &self.drafts[self.sealed]);
            self.sealed += 1;
            let whole = match draft.kind {
                Kind::Reasoning if draft.state.is_some() || !draft.text.is_empty() => {
                    Part::Reasoning(draft.text.clone().finish())
                }
                Kind::Content if draft.state.is_some() && !draft.text.is_empty() => {
                    Part::Content(draft.text.clone().finish())
                }
                Kind::Opaque => Part::Opaque,
                _ => continue,
            };
            let message = self.message(whole, draft.state.clone(), part.0 == 0);
            self.emit(part, || DeltaKind::Sealed(Box::new(message)));
        }
    }

    fn last_if(&self, test: impl FnOnce(&Draft) -> bool) -> Option<PartId> {
        self.drafts.last().is_some_and(test).then(|| PartId(self.drafts.len() - 1))
    }

    fn emit(&mut self, part: PartId, kind: impl FnOnce() -> DeltaKind) {
        if let Some(deltas) = self.deltas.as_mut().filter(|_| !self.stops.is_past(part)) {
            deltas.push(Delta { part: part.0, kind: kind() });
        }
    }

    fn message(&self, part: Part, value: Option<Json>, opens_turn: bool) -> Message {
        let preface = self.restore.preface.clone().filter(|_| opens_turn);
        let has_state = value.is_some() || preface.is_some() || matches!(part, Part::Reasoning(_));
        let state = has_state.then(|| State { issuer: self.restore.issuer.clone(), value, preface });
        Message { part, state, cache: None }
    }

    pub(super) fn into_turn(mut self) -> Result<ModelTurn, Error> {
        let reason = self.finish.ok_or_else(failure::broke_off)?;
        self.seal();
        let mut drafts = std::mem::take(&mut self.drafts);
        drafts.truncate((0..drafts.len()).take_while(|part| !self.stops.is_past(PartId(*part))).count());
        let last = drafts.iter().rposition(|draft| !draft.text.is_empty() || matches!(draft.kind, Kind::Call { .. }));
        let mut messages = Vec::with_capacity(drafts.len());
        for (position, Draft { kind, text, state }) in drafts.into_iter().enumerate() {
            let text = text.finish().mended();
            let part = match kind {
                Kind::Content if text.is_empty() => continue,
                Kind::Reasoning if text.is_empty() && state.is_none() => continue,
                Kind::Content => Part::Content(text),
                Kind::Reasoning => Part::Reasoning(text),
                Kind::Opaque => Part::Opaque,
                Kind::Call { id, name, reshaping } => {
                    let call = Call { id, name, arguments: text };
                    let Some(call) = self.settle(call, reshaping.as_deref(), reason, Some(position) == last) else {
                        continue;
                    };
                    Part::Call(call)
                }
            };
            messages.push(self.message(part, state, messages.is_empty()));
        }
        let has_calls = messages.iter().any(|message| message.call().is_some());
        let finish = match reason {
            _ if has_calls && reason.is_whole() => FinishReason::ToolUse,
            FinishReason::ToolUse
                if self.call_ids.is_empty() && !messages.iter().any(|message| message.part == Part::Opaque) =>
            {
                return Err(failure::unreadable("it ends with a tool call, but holds none"));
            }
            FinishReason::ToolUse => FinishReason::EndTurn,
            other => other,
        };
        let Self { resume, usage, warnings, lost_a_call, bill, .. } = self;
        Ok(ModelTurn { messages, finish, resume, usage, warnings, lost_a_call, bill })
    }

    /// The call as the caller gets it, unless it cannot be trusted to be what the model meant.
    fn settle(
        &mut self,
        call: Call,
        reshaping: Option<&Adapted>,
        reason: FinishReason,
        came_last: bool,
    ) -> Option<Call> {
        let empty = call.arguments.is_blank() || call.arguments == "null";
        let parsed = if empty { Some(Json::EMPTY_OBJECT) } else { Json::inside(&call.arguments).ok() };
        // Some providers close the brackets of a call that was cut off, so the last one is suspect even if it parses.
        let suspect = match reason {
            FinishReason::MaxTokens => self.resume.is_none() && (came_last || parsed.is_none()),
            other => !other.is_whole(),
        };
        if suspect {
            let message = format!("The turn was cut off, so its unfinished call to `{}` was left out.", call.name);
            self.warnings.add(WarningReason::ToolCallTruncated, message);
            self.lost_a_call = true;
            return None;
        }
        if !parsed.as_ref().is_some_and(Json::is_object) {
            let message = format!("The model wrote arguments for `{}` that are not a JSON object.", call.name);
            self.warnings.add(WarningReason::ArgumentsMalformed, message);
        }
        let arguments = match (parsed, reshaping) {
            (Some(parsed), Some(schema)) => schema.to_caller(&parsed).stringify(),
            _ if empty => "{}".into(),
            _ => call.arguments,
        };
        Some(Call { arguments, ..call })
    }
}
