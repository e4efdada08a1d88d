//! Gathers a client's request into a prompt, by the same rules for every dialect.

use std::collections::{HashMap, HashSet};
use std::fmt::{Display, Write};
use std::mem;

use serde::Deserialize;

use super::Request;
use super::fields::{List, MAX_ITEMS, Open, Rest};
use super::marker::Marker;
use super::token::Token;
use super::toolbox::Toolbox;
use crate::dialect::Dialect;
use crate::json::{Json, Text};
use crate::original::Notes;
use crate::{CacheMark, Call, Document, Error, Message, Original, Part, ResultStatus, State, ToolResult};

/// No more unread fields are named than a reply has warnings for.
const MAX_UNREAD: usize = 40;

#[derive(Clone, Deserialize)]
pub(crate) struct CacheControl {
    ttl: Option<Text>,
}

pub(crate) fn cache_mark(control: Option<CacheControl>) -> Option<CacheMark> {
    control.map(|it| if it.ttl.is_some_and(|ttl| ttl == "1h") { CacheMark::OneHour } else { CacheMark::FiveMinutes })
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
    Tool,
    #[serde(other)]
    Other,
}

/// A part of what a user or a tool said.
pub(crate) enum Said {
    Text(Text),
    File(Document),
}

pub(crate) struct Intake {
    pub request: Request,
    pub notes: Notes,
    pub(super) dialect: Dialect,
    pub(super) toolbox: Toolbox,
    pub(super) other_models: Vec<Text>,
    /// The item that is being read.
    item: Option<u32>,
    /// The lists that are being read, from the outermost, each with its position.
    place: Vec<(&'static str, usize)>,
    /// A user's files, until the text that follows them.
    files: Vec<Document>,
    /// The tokens of the calls, by the ids that they were shown under.
    carried: HashMap<Text, Token>,
    /// The calls that the model did not wait for.
    pub async_calls: HashSet<Text>,
    /// A part of the conversation is stored at the provider, and may hold the calls that some results answer.
    pub has_remote_history: bool,
}

impl Intake {
    pub fn new(dialect: Dialect, model: Text, stream: Option<bool>) -> Self {
        Self {
            request: Request { model, stream: stream == Some(true), ..Request::default() },
            notes: Notes::default(),
            dialect,
            toolbox: Toolbox::default(),
            other_models: Vec::new(),
            item: None,
            place: Vec::new(),
            files: Vec::new(),
            carried: HashMap::new(),
            async_calls: HashSet::new(),
            has_remote_history: false,
        }
    }

    /// `body` is the request that was read.
    pub fn finish(mut self, body: Json) -> Request {
        self.settle_tools();
        let prompt = &mut self.request.prompt;
        if !self.carried.is_empty() {
            let turns = prompt.messages.chunk_by_mut(|a, b| a.is_from_model() == b.is_from_model());
            turns.for_each(|turn| redeem(turn, &mut self.carried));
        }
        if !self.async_calls.is_empty() {
            prompt.messages = with_running_results(mem::take(&mut prompt.messages), &self.async_calls);
        }
        if self.has_remote_history {
            tell_lone_results(&mut prompt.messages);
        }
        self.notes.system_blocks = prompt.system.len();
        self.notes.tool_use = prompt.settings.tool_use.clone();
        prompt.extras.original = Some(Box::new(Original::new(self.dialect, body, self.notes, self.other_models)));
        self.request
    }

    /// Reads each entry of a list, and names its place in any error.
    pub fn each<T>(
        &mut self,
        name: &'static str,
        list: List<T>,
        mut read: impl FnMut(&mut Self, usize, T) -> Result<(), Error>,
    ) -> Result<(), Error> {
        list.each_at(name, |at, entry| {
            self.place.push((name, at));
            let outcome = read(self, at, entry);
            self.place.pop();
            outcome
        })
    }

    /// Reads the conversation's own list. Each message remembers the item that it came from.
    pub fn items<T>(
        &mut self,
        name: &'static str,
        list: List<T>,
        mut read: impl FnMut(&mut Self, usize, T) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.notes.item_count = list.0.len() as u32;
        self.request.prompt.messages.reserve(list.0.len());
        self.each(name, list, |this, at, entry| {
            let (item, known) = (at as u32, this.request.prompt.messages.len());
            this.item = Some(item);
            read(this, at, entry)?;
            this.end_files();
            if this.request.prompt.messages.len() == known {
                if this.notes.obstacles.last().is_some_and(|(last, _)| *last == this.item) {
                    this.push(Message::user("[Something that only its provider can read.]"))?;
                } else if this.notes.gateway_items.last() != Some(&item) {
                    this.notes.silent_items.push(item);
                }
            }
            this.item = None;
            Ok(())
        })
    }

    pub fn push(&mut self, message: impl Into<Message>) -> Result<(), Error> {
        self.end_files();
        let messages = &mut self.request.prompt.messages;
        if messages.len() == MAX_ITEMS {
            return Err(Error::invalid("", format_args!("the conversation has more than {MAX_ITEMS} parts")));
        }
        messages.push(Message { item: self.item, ..message.into() });
        Ok(())
    }

    pub fn stateful(&mut self, part: Part, state: Option<State>) -> Result<(), Error> {
        self.push(Message { state, ..part.into() })
    }

    /// Keeps texts and files in their order. A message has its files before its text.
    pub fn say(&mut self, role: Role, said: Said) -> Result<(), Error> {
        match (role, said) {
            (Role::System, Said::Text(text)) => return self.push(Part::System(text)),
            (Role::Assistant, Said::Text(text)) => return self.push(Part::Content(text)),
            (Role::User, Said::Text(text)) => {
                let documents = mem::take(&mut self.files);
                return self.push(Part::User { text, documents });
            }
            (Role::User, Said::File(_)) if self.files.len() == MAX_ITEMS => {
                return Err(Error::invalid("", "too many files"));
            }
            (Role::User, Said::File(document)) => self.files.push(document),
            (Role::Tool | Role::Other, _) => self.untranslatable("role", "the gateway cannot translate this role"),
            (_, Said::File(_)) => self.untranslatable("type", "only a user or a tool can send a file"),
        }
        Ok(())
    }

    pub fn call(&mut self, id: Text, name: Text, arguments: Text, state: Option<State>) -> Result<(), Error> {
        if Marker::of(&id).is_some() {
            self.note_gateway_item();
        }
        self.load_tool(&name);
        self.stateful(Part::Call(Call { id, name, arguments }), state)
    }

    pub fn result(&mut self, id: Text, status: ResultStatus, parts: Vec<Said>) -> Result<(), Error> {
        if Marker::of(&id).is_some() {
            self.note_gateway_item();
        }
        let (mut texts, mut documents) = (Vec::new(), Vec::new());
        for part in parts {
            match part {
                Said::Text(text) => texts.push(text),
                Said::File(document) => documents.push(document),
            }
        }
        let content = if texts.len() == 1 { texts.remove(0) } else { Text::join(&texts, "\n") };
        let failure = (status == ResultStatus::Failed).then(Default::default);
        let status = (status == ResultStatus::Running).then_some(status);
        self.push(Part::Result(ToolResult { id, name: Text::EMPTY, content, status, failure, documents }))
    }

    /// Asks for a cache mark after what came last.
    pub fn mark(&mut self, mark: Option<CacheMark>) {
        if mark.is_some() {
            self.end_files();
            self.request.prompt.messages.last_mut().into_iter().for_each(|last| last.cache = mark);
        }
    }

    /// Asks for a cache mark at the end of the conversation, wherever that is.
    pub fn mark_end(&mut self, control: Option<CacheControl>) {
        let marked = self.request.prompt.messages.last().and_then(|last| last.cache);
        self.mark(marked.or(cache_mark(control)));
    }

    fn end_files(&mut self) {
        if !self.files.is_empty() {
            let part = Part::User { text: Text::EMPTY, documents: mem::take(&mut self.files) };
            self.request.prompt.messages.push(Message { item: self.item, ..part.into() });
        }
    }

    /// The gateway's own token in this text, if it is one.
    pub fn token(&mut self, text: Option<&Text>) -> Option<Token> {
        text.and_then(Token::read).inspect(|_| self.note_gateway_item())
    }

    /// Takes a call's token, and gives any other back.
    pub fn carry(&mut self, token: Option<Token>) -> Option<Token> {
        let token = token?;
        let Some((shown, _)) = &token.call else { return Some(token) };
        self.carried.insert(shown.clone(), token);
        None
    }

    /// Takes a token that came in the place of reasoning, which had this text.
    pub fn thought(&mut self, token: Token, text: Text) -> Result<(), Error> {
        self.carry(Some(token)).map_or(Ok(()), |token| self.push(token.into_thought(text)))
    }

    /// The item holds an id or a token that the gateway made.
    pub fn note_gateway_item(&mut self) {
        note(&mut self.notes.gateway_items, self.item);
    }

    /// Notes the fields of an object that nothing has read.
    pub fn ignore(&mut self, place: &str, rest: Rest) {
        rest.iter().for_each(|(name, _)| self.ignored(place, name));
    }

    pub fn known<T>(&mut self, place: &str, Open(known, rest): Open<T>) -> T {
        self.ignore(place, rest);
        known
    }

    pub fn ignored(&mut self, place: &str, name: &str) {
        note(&mut self.notes.lossy_items, self.item);
        let path = format!("{place}.{name:.64}");
        if self.notes.unread.len() < MAX_UNREAD && !self.notes.unread.contains(&path) {
            self.notes.unread.push(path);
        }
    }

    /// The field can be forwarded, but a model that needs it translated refuses the request.
    pub fn untranslatable(&mut self, field: &str, problem: impl Display) {
        if self.notes.obstacles.last().is_none_or(|(item, _)| *item != self.item) {
            self.notes.obstacles.push((self.item, Error::invalid(self.path(field), problem)));
        }
    }

    pub fn unknown_kind(&mut self, field: &str, kind: &Text) {
        self.untranslatable(field, format_args!("only a model of this dialect can take `{:.64}`", kind.decode()));
    }

    /// The history holds something that cannot be left out, and that only this dialect can carry.
    pub fn bind_to_dialect(&mut self, kind: &Text) {
        self.notes.bound_by.get_or_insert_with(|| kind.clone());
    }

    /// The field, whose path ends in `name`, names something that the provider stores.
    pub fn provider_state(&mut self, name: &str, field: &str) {
        if self.notes.provider_state.iter().all(|(known, _)| known != name) {
            self.notes.provider_state.push((name.to_owned(), self.path(field)));
        }
    }

    /// A file that only its provider has.
    pub fn stored_file(&mut self, field: &str) {
        self.provider_state("file_id", field);
        self.untranslatable(field, "the gateway cannot read a file that a provider stores");
    }

    fn path(&self, field: &str) -> String {
        let mut path = String::new();
        self.place.iter().for_each(|(list, at)| _ = write!(path, "{list}[{at}]."));
        (path + field).trim_end_matches('.').to_owned()
    }
}

/// Items are read in order, so the list stays sorted.
fn note(items: &mut Vec<u32>, item: Option<u32>) {
    if items.last() != item.as_ref() {
        items.extend(item);
    }
}

/// Gives a turn's calls and results their own ids back, and its calls and texts their state.
fn redeem(turn: &mut [Message], tokens: &mut HashMap<Text, Token>) {
    let mut of_texts = Vec::new();
    for message in &mut *turn {
        let is_call = message.call().is_some();
        let Some(id) = message.call_id_mut() else { continue };
        let Some(Token { call: Some((_, own)), state, of_texts: states, .. }) = tokens.get_mut(id) else { continue };
        id.clone_from(own);
        if is_call {
            message.state = state.take();
            of_texts.append(states);
        }
    }
    let texts: Vec<_> = turn.iter_mut().filter(|message| message.content().is_some()).collect();
    if texts.len() == of_texts.len() {
        texts.into_iter().zip(of_texts).for_each(|(text, state)| text.state = state);
    }
}

/// In Responses a call that is still running has no output at all. Here it has a first result that says so.
fn with_running_results(messages: Vec<Message>, async_calls: &HashSet<Text>) -> Vec<Message> {
    let mut completed = Vec::with_capacity(messages.len() + async_calls.len());
    let mut turns = messages.chunk_by(|a, b| a.is_from_model() == b.is_from_model()).peekable();
    while let Some(turn) = turns.next() {
        completed.extend_from_slice(turn);
        let next = turns.peek().copied().unwrap_or_default();
        let answered: HashSet<_> = next.iter().filter_map(Message::result).map(|result| &result.id).collect();
        let calls = turn.iter().filter_map(Message::call);
        for call in calls.filter(|call| async_calls.contains(&call.id) && !answered.contains(&call.id)) {
            let result =
                ToolResult { id: call.id.clone(), status: Some(ResultStatus::Running), ..ToolResult::default() };
            completed.push(Message { item: turn[turn.len() - 1].item, ..Part::Result(result).into() });
        }
    }
    completed
}

/// A result whose call only the provider has is, to the gateway, something that the client said.
fn tell_lone_results(messages: &mut [Message]) {
    let called: HashSet<_> = messages.iter().filter_map(Message::call).map(|call| call.id.clone()).collect();
    for message in messages {
        if let Part::Result(result) = &mut message.part
            && !called.contains(&result.id)
        {
            let text = Text::join([&format!("[The result of the call {}:]", result.id).into(), &result.content], "\n");
            message.part = Part::User { text, documents: mem::take(&mut result.documents) };
        }
    }
}
