//! Arranges a flat conversation into the turns that a provider expects.

use std::mem;

use foldhash::{HashMap, HashSet};

use super::ids::Ids;
use super::names::Names;
use super::{File, FittedCall, FittedResult, Pairing, Piece, PieceKind, emulation};
use crate::catalog::{AfterResults, HistoryQuirks, Model};
use crate::json::Text;
use crate::{CacheMark, Document, Message, Part, State, ToolResult, WarningReason, Warnings};

// What the gateway says where a provider needs a turn and the conversation has none.
const BLANK_USER: &str = "(empty message)";
const OPENING: &str = "(start of the conversation)";
const CONTINUE: &str = "Continue.";
const BRIDGE: &str = "I have the tool results.";
const BLANK_RESULT: &str = "(no output)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    System,
    User,
    Model,
}

pub(crate) struct Turn {
    pub role: Role,
    pub pieces: Vec<Piece>,
}

/// How a conversation is to be arranged for one model.
pub(super) struct Arrangement<'a> {
    pub pairing: &'a Pairing<'a>,
    pub model: &'a Model,
    pub names: &'a Names,
    pub calls_as_text: bool,
    pub without_reasoning: bool,
    /// The model takes several results for a call. Otherwise the later ones are told as text.
    pub async_results: bool,
    pub wants_json: bool,
}

impl<'a> Arrangement<'a> {
    pub fn plain(pairing: &'a Pairing<'a>, model: &'a Model, names: &'a Names) -> Self {
        Self {
            pairing,
            model,
            names,
            calls_as_text: false,
            without_reasoning: false,
            async_results: false,
            wants_json: false,
        }
    }
}

/// The ids that the conversation's calls have in the caller's eyes.
pub(super) fn call_ids(messages: &[Message]) -> HashSet<Text> {
    messages.iter().filter_map(Message::call).map(|call| call.id.clone()).collect()
}

/// `results` has the first result of each call among `messages`.
pub(super) fn arrange(
    messages: &[Message],
    results: &[&ToolResult],
    how: &Arrangement<'_>,
    warnings: &mut Warnings,
) -> Vec<Turn> {
    let Arrangement { pairing, model, names, calls_as_text, without_reasoning, async_results, .. } = *how;
    let mut turns = Vec::with_capacity(messages.len());
    let mut builder = Builder::new(&mut turns, model, calls_as_text);
    builder.after_results = builder.emulates_tools.then(|| emulation::after_results(how.wants_json));
    let mut ids = Ids::new(model.quirks.history.call_ids, results.len());
    let (has_calls, mut results) = (!results.is_empty(), results.iter());
    let mut ids_on_wire = HashMap::default();

    for message in messages {
        let state = own_state(message, model, warnings);
        if let Some(preface) = state.and_then(|state| state.preface.clone()).filter(|preface| !preface.is_blank()) {
            builder.user(Piece::text(preface));
        }
        let piece = |kind| Piece { kind, state: state.and_then(|state| state.value.clone()), cache: message.cache };
        let readable = state.is_some_and(|state| state.value.is_some());
        match &message.part {
            Part::User { text, documents } => builder.user_message(text, documents, message.cache),
            Part::System(text) | Part::Content(text) if text.is_blank() => {}
            Part::System(text) => builder.system(text, message.cache),
            Part::Content(text) => builder.model(piece(PieceKind::Text(text.clone()))),
            Part::Reasoning(text) if readable && !without_reasoning => {
                builder.model(piece(PieceKind::Reasoning(text.clone())))
            }
            Part::Opaque if readable => builder.model(piece(PieceKind::Opaque)),
            Part::Reasoning(_) | Part::Opaque => {}
            Part::Call(call) => {
                let (id, name) = (ids.next(&call.id), names.on_wire(&call.name));
                let fitted = FittedCall::new(call, id, name, names.reshaping(&call.name), warnings);
                ids_on_wire.extend(pairing.has_later().then(|| (&call.id, fitted.id.clone())));
                let result = results.next().map(|it| FittedResult::new(it, &fitted.id, &fitted.name, async_results));
                let result = result.map(|result| builder.fit_result(result));
                let tell = if builder.emulates_tools { emulation::call } else { FittedCall::told };
                builder.model(if calls_as_text { Piece::text(tell(&fitted)) } else { piece(PieceKind::Call(fitted)) });
                builder.owed.extend(result);
            }
            Part::Result(result) => {
                builder.end_model_turn();
                if let Some(call) = pairing.call_of_later(result) {
                    let id = ids_on_wire.get(&call.id).unwrap_or(&call.id);
                    let fitted = FittedResult::new(result, id, &names.on_wire(&call.name), async_results);
                    builder.later_result(fitted, async_results);
                }
                if message.cache.is_some() {
                    builder.mark_last(message.cache);
                }
            }
        }
    }
    builder.end_model_turn();
    builder.fill_blank_user();
    builder.added.iter().for_each(|words| warn_of_turn(words, model, warnings));
    turns.iter_mut().for_each(label_lone_files);
    if calls_as_text && !model.quirks.tools.emulated && has_calls {
        warnings.add(
            WarningReason::ToolHistoryAsText,
            format!("{} got the earlier tool calls and results as text.", model.id),
        );
    }
    turns
}

/// Makes the first and last turns ones that the provider accepts. Returns the words that it added at the end.
pub(super) fn conclude(
    turns: &mut Vec<Turn>,
    model: &Model,
    nudge: Option<Text>,
    may_end_with_model: bool,
    warnings: &mut Warnings,
) -> Option<Text> {
    let opens_in_text = |turn: &Turn| turn.pieces.iter().all(|piece| matches!(piece.kind, PieceKind::Text(_)));
    let may_start_with = |turn: &Turn| model.quirks.history.may_start_with_model && opens_in_text(turn);
    if turns.first().is_none_or(|first| first.role == Role::Model && !may_start_with(first)) {
        turns.insert(0, Turn { role: Role::User, pieces: vec![Piece::text(OPENING)] });
        warn_of_turn(OPENING, model, warnings);
    }
    let is_strict = model.quirks.history.strict_prefill;
    let can_continue = |turn: &Turn| match turn.pieces.last().map(|piece| &piece.kind) {
        Some(PieceKind::Text(text)) if is_strict => may_end_with_model && !text.decode().ends_with(char::is_whitespace),
        _ => may_end_with_model,
    };
    let needs_user = turns.last().is_some_and(|last| last.role == Role::Model && !can_continue(last));
    let added = nudge.or_else(|| needs_user.then(|| continuation(model, warnings)))?;
    Builder::new(turns, model, false).user(Piece::text(added.clone()));
    Some(added)
}

/// What is said to a model that cannot continue a turn of its own.
pub(super) fn continuation(model: &Model, warnings: &mut Warnings) -> Text {
    warn_of_turn(CONTINUE, model, warnings);
    CONTINUE.into()
}

fn warn_of_turn(words: &str, model: &Model, warnings: &mut Warnings) {
    let message = format!("{} would refuse the conversation as it is, so the turn \"{words}\" was added.", model.id);
    warnings.add(WarningReason::TurnAdded, message);
}

/// Some providers refuse a file in a turn that has no text. Only the finished turns show which those are.
fn label_lone_files(turn: &mut Turn) {
    let first_file = turn.pieces.iter().enumerate().find_map(|(at, piece)| match &piece.kind {
        PieceKind::File(file) => Some((at, file)),
        _ => None,
    });
    let Some((at, file)) = first_file else { return };
    if !turn.pieces.iter().any(|piece| matches!(piece.kind, PieceKind::Text(_))) {
        let label = Piece::text(format!("Attached: {}", file.name));
        turn.pieces.insert(at, label);
    }
}

/// The message's state, if this model issued it. Reasoning from elsewhere is never replayed, not even as text.
fn own_state<'a>(message: &'a Message, model: &Model, warnings: &mut Warnings) -> Option<&'a State> {
    let own = message.state.as_ref().filter(|state| state.is_for(model));
    // What a text carries, such as its citations, is not reasoning.
    let has_state = message.content().is_none() && message.state.as_ref().is_some_and(|state| state.value.is_some());
    let has_thoughts = matches!(&message.part, Part::Reasoning(text) if !text.is_blank());
    if own.is_none() && (has_state || has_thoughts) {
        let note = format!("Reasoning or other state that {} did not issue was left out of its history.", model.id);
        warnings.add(WarningReason::ReasoningDropped, note);
    }
    own
}

struct Builder<'a> {
    turns: &'a mut Vec<Turn>,
    quirks: &'a HistoryQuirks,
    calls_as_text: bool,
    emulates_tools: bool,
    after_results: Option<Text>,
    /// The results of the open model turn's calls, and the files that could not stay inside them.
    owed: Vec<Piece>,
    displaced: Vec<Piece>,
    /// A blank user message came last. It needs words only if nothing else separates two model turns.
    blank_user: bool,
    /// The words of the turns that the gateway had to add.
    added: Vec<&'static str>,
}

impl<'a> Builder<'a> {
    fn new(turns: &'a mut Vec<Turn>, model: &'a Model, calls_as_text: bool) -> Self {
        let (quirks, emulates_tools) = (&model.quirks.history, model.quirks.tools.emulated);
        Self {
            turns,
            quirks,
            calls_as_text,
            emulates_tools,
            after_results: None,
            owed: Vec::new(),
            displaced: Vec::new(),
            blank_user: false,
            added: Vec::new(),
        }
    }

    fn push(&mut self, role: Role, piece: Piece) {
        match self.turns.last_mut() {
            Some(last) if last.role == role => last.pieces.push(piece),
            _ => self.turns.push(Turn { role, pieces: vec![piece] }),
        }
    }

    fn add(&mut self, role: Role, words: &'static str) {
        self.push(role, Piece::text(words));
        if !self.added.contains(&words) {
            self.added.push(words);
        }
    }

    fn model(&mut self, piece: Piece) {
        self.fill_blank_user();
        self.push(Role::Model, piece);
    }

    fn fill_blank_user(&mut self) {
        if mem::take(&mut self.blank_user) && self.turns.last().is_none_or(|last| last.role != Role::User) {
            self.add(Role::User, BLANK_USER);
        }
    }

    fn system(&mut self, text: &Text, cache: Option<CacheMark>) {
        self.end_model_turn();
        if self.quirks.late_system {
            self.push(Role::System, Piece::text(text.clone()));
        } else {
            self.user(Piece::text(Text::join([&"[System instruction]".into(), text], "\n")));
        }
        self.mark_last(cache);
    }

    fn user_message(&mut self, text: &Text, documents: &[Document], cache: Option<CacheMark>) {
        self.end_model_turn();
        if text.is_blank() && documents.is_empty() {
            self.blank_user = true;
            return;
        }
        for document in documents {
            match File::or_text(document) {
                Ok(file) => self.user_file(file),
                Err(labelled) => self.user(Piece::text(labelled)),
            }
        }
        if !text.is_blank() {
            self.user(Piece::text(text.clone()));
        }
        self.mark_last(cache);
    }

    fn user_file(&mut self, file: File) {
        self.part_from_results(!file.is_image());
        self.user(PieceKind::File(file).into());
    }

    fn user(&mut self, piece: Piece) {
        self.end_model_turn();
        self.part_from_results(false);
        self.push(Role::User, piece);
    }

    /// Opens a new user turn where what comes next may not share one with results. The caller fills it at once.
    fn part_from_results(&mut self, document_next: bool) {
        let last = self.turns.last().and_then(|turn| turn.pieces.first());
        if !last.is_some_and(|piece| matches!(piece.kind, PieceKind::Result(_))) {
            return;
        }
        match self.quirks.after_results {
            AfterResults::Together => return,
            AfterResults::TogetherExceptDocuments if !document_next => return,
            AfterResults::Separate => {}
            AfterResults::Bridged | AfterResults::TogetherExceptDocuments => self.add(Role::Model, BRIDGE),
        }
        self.turns.push(Turn { role: Role::User, pieces: Vec::new() });
    }

    fn mark_last(&mut self, cache: Option<CacheMark>) {
        if let Some(last) = self.turns.last_mut().and_then(|turn| turn.pieces.last_mut()) {
            last.cache = cache.or(last.cache);
        }
    }

    /// A result for a call that already has a running one.
    fn later_result(&mut self, mut result: FittedResult, async_results: bool) {
        if !async_results {
            self.user(Piece::text(result.told()));
            return mem::take(&mut result.files).into_iter().for_each(|file| self.user_file(file));
        }
        let piece = self.fit_result(result);
        self.push(Role::User, piece);
        if let Some(turn) = self.turns.last_mut() {
            turn.pieces.sort_by_key(|piece| !matches!(piece.kind, PieceKind::Result(_)));
            turn.pieces.append(&mut self.displaced);
        }
    }

    fn fit_result(&mut self, mut fitted: FittedResult) -> Piece {
        let takes_files = !fitted.failed && !self.calls_as_text;
        let stays = |file: &File| takes_files && self.quirks.result_media_types.contains(&file.media_type);
        let moved: Vec<_> = fitted.files.extract_if(.., |file| !stays(file)).collect();
        if fitted.content.is_blank() && !moved.is_empty() {
            fitted.content = "The tool returned files, which follow.".into();
        }
        if fitted.content.is_blank() && self.quirks.refuses_blank_results {
            fitted.content = BLANK_RESULT.into();
        }
        for file in moved {
            let label = format!("The tool `{}` (call {}) returned this file, {}:", fitted.name, fitted.id, file.name);
            self.displaced.extend([Piece::text(label), PieceKind::File(file).into()]);
        }
        fitted.failed &= !self.quirks.refuses_failure_flag;
        let tell = if self.emulates_tools { emulation::result } else { FittedResult::told };
        if self.calls_as_text { Piece::text(tell(&fitted)) } else { PieceKind::Result(fitted).into() }
    }

    /// Tidies the model's turn, if one is open, and puts its results straight after it.
    fn end_model_turn(&mut self) {
        let Some(turn) = self.turns.last_mut().filter(|turn| turn.role == Role::Model) else { return };
        // Providers refuse reasoning that led to nothing, as when the turn was cut off.
        while turn.pieces.pop_if(|piece| matches!(piece.kind, PieceKind::Reasoning(_))).is_some() {}
        // A turn with the model's own state must go back in the order in which it came.
        if self.quirks.text_before_calls && turn.pieces.iter().all(|piece| piece.state.is_none()) {
            turn.pieces.sort_by_key(|piece| matches!(piece.kind, PieceKind::Call(_)));
        }
        self.turns.pop_if(|turn| turn.pieces.is_empty());
        if self.owed.is_empty() {
            return;
        }
        self.owed.extend(self.after_results.clone().map(Piece::text));
        self.turns.push(Turn { role: Role::User, pieces: mem::take(&mut self.owed) });
        let displaced = mem::take(&mut self.displaced);
        if !displaced.is_empty() {
            let is_document = |piece: &Piece| matches!(&piece.kind, PieceKind::File(file) if !file.is_image());
            self.part_from_results(displaced.iter().any(is_document));
            displaced.into_iter().for_each(|piece| self.push(Role::User, piece));
        }
    }
}
