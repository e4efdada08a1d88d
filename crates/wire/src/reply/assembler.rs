//! Builds a turn from what a decoder finds, by the same rules for every dialect, whole or streamed.

mod scanning;
mod turn;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;

use self::scanning::Scanning;
use super::stops::Stops;
use super::{Delta, DeltaKind, ProviderEvent, Restore, failure};
use crate::catalog::Bill;
use crate::fit::{WAIT_TOOL, scramble};
use crate::json::{Json, Text, TextBuf};
use crate::schema::Adapted;
use crate::spelling::Spellings;
use crate::{Error, FinishReason, Message, Part, Resume, State, Usage, WarningReason, Warnings};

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
    /// A call that the caller is not shown.
    Hidden,
    /// With `as_text`, its text is a custom tool's input, and not yet an object.
    Call {
        id: Text,
        name: Text,
        reshaping: Option<Arc<Adapted>>,
        as_text: bool,
    },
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
    is_paused: bool,
    closed: bool,
    lost_a_call: bool,
    scanning: Option<Box<Scanning>>,
    /// The turn is no longer what the provider wrote.
    altered: bool,
    /// Of the output that only a forwarded reply can hold.
    unshown: Warnings,
    stops: Stops,
    pub bill: Bill,
    pub warnings: Warnings,
}

impl Assembler {
    pub fn new(restore: Arc<Restore>, seed: u64, with_deltas: bool) -> Self {
        Self {
            scanning: restore.in_text.clone().map(Scanning::new),
            bill: Bill { options: restore.price_options.clone(), ..Bill::default() },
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
            is_paused: false,
            closed: false,
            lost_a_call: false,
            stops: Stops::default(),
            altered: false,
            unshown: Warnings::default(),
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
        let (is_minted, id) = id.filter(is_free).map_or_else(|| (true, minted()), |id| (false, id));
        self.altered |= is_minted;
        self.call_ids.insert(id.clone());
        if self.restore.hides_wait && name == WAIT_TOOL {
            return self.open(Kind::Hidden);
        }
        let original = self.restore.tools.get(&name);
        let reshaping = original.and_then(|original| original.reshaping.clone());
        let name = original.map_or(name, |original| original.name.clone());
        let part = self.open(Kind::Call { id: id.clone(), name: name.clone(), reshaping, as_text: false });
        self.emit(part, || DeltaKind::Call { id, name, arguments: Text::EMPTY });
        part
    }

    /// Makes an open call one to a custom tool.
    pub fn take_as_text(&mut self, part: PartId) {
        if let Kind::Call { as_text, .. } = &mut self.drafts[part.0].kind {
            *as_text = true;
        }
    }

    pub fn spellings(&self) -> &Spellings {
        &self.restore.spellings
    }

    /// Whether the client is to get the provider's own reply.
    pub fn is_forwarded(&self) -> bool {
        self.restore.forwards
    }

    /// Something that only this provider understands, kept so that it can have it back.
    pub fn opaque(&mut self, state: Json) {
        let part = self.open(Kind::Opaque);
        self.set_state(part, state);
    }

    /// The model produced something, such as a picture, that no message can hold.
    pub fn unshown(&mut self, kind: &str) {
        let message = format!("The reply has a part of the kind `{kind:.64}`, which the gateway cannot show.");
        self.unshown.add(WarningReason::OutputNotShown, message);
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
            Kind::Call { id, name, reshaping: None, as_text: false } => {
                DeltaKind::Call { id: id.clone(), name: name.clone(), arguments: fragment }
            }
            // Arguments in the provider's shape would not add up to the ones that the caller gets.
            Kind::Call { .. } | Kind::Opaque | Kind::Hidden => return,
        };
        deltas.push(Delta { part: part.0, kind });
    }

    pub fn has_text(&self, part: PartId) -> bool {
        !self.drafts[part.0].text.is_empty() || self.was_scanned(part) || self.stops.holds(part)
    }

    /// What the provider needs back with this part. Reasoning without state is never sent back.
    pub fn set_state(&mut self, part: PartId, state: Json) {
        let is_call = matches!(self.drafts[part.0].kind, Kind::Call { .. });
        let told =
            (is_call && self.has_listener()).then(|| self.message(Part::Opaque, Some(state.clone()), part.0 == 0));
        if let Some((deltas, state)) = self.deltas.as_mut().zip(told.and_then(|message| message.state)) {
            let of_call = deltas.iter().rev().take_while(|delta| delta.part == part.0).count();
            deltas.insert(deltas.len() - of_call, Delta { part: part.0, ..ProviderEvent::CallState(state).into() });
        }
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
        // A client of the provider's dialect asks for that itself.
        if self.is_forwarded() {
            self.is_paused = true;
            return self.finish(FinishReason::EndTurn);
        }
        self.finish(FinishReason::MaxTokens);
        self.resume = (!self.stops.matched).then_some(resume);
    }

    /// A reason that the gateway does not know. A client of the provider's dialect may, but the turn is not whole.
    pub fn finish_unknown(&mut self, reason: &str) -> Result<(), Error> {
        self.is_forwarded().then(|| self.finish(FinishReason::MaxTokens)).ok_or_else(|| failure::faulty_finish(reason))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.drafts.is_empty()
    }

    pub(super) fn is_altered(&self) -> bool {
        self.altered
    }

    pub(super) fn has_listener(&self) -> bool {
        self.deltas.is_some()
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
        if let Some((deltas, usage)) = self.deltas.as_mut().zip(self.usage).filter(|_| self.drafts.is_empty()) {
            deltas.push(ProviderEvent::Usage(usage).into());
        }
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
        Message { state, ..part.into() }
    }
}
