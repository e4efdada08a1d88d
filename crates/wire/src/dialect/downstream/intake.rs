//! Gathers a client's request into a prompt, by the same rules for every dialect.

use std::collections::HashMap;
use std::mem;

use serde::Deserialize;

use super::Request;
use super::fields::{MAX_ITEMS, Open, Rest};
use super::token::Token;
use crate::dialect::Dialect;
use crate::json::{Json, Text};
use crate::{
    CacheMark, Call, Document, Effort, Error, Extra, HostedTool, Message, Part, Reasoning, State, Tool, ToolResult,
    ToolUse, WarningReason,
};

/// What becomes of a top-level field that the neutral form has no place for. One with no rule is a hint.
#[derive(Clone, Copy)]
pub(crate) enum Rule {
    /// With this value it asks for nothing.
    Idle(&'static str),
    /// The answer would be another without it, so a model that cannot take it refuses the request.
    Essential,
    /// With the way out.
    Refused(&'static str),
}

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
}

/// A part of what a user or a tool said.
pub(crate) enum Said {
    Text(Text),
    File(Document),
}

pub(crate) struct Intake {
    pub request: Request,
    dialect: Dialect,
    /// A user's files, until the text that follows them.
    files: Vec<Document>,
    /// The tokens of the calls, by the markers that they were shown under.
    carried: HashMap<Text, Token>,
}

impl Intake {
    pub fn new(dialect: Dialect, model: Text, stream: Option<bool>) -> Self {
        let mut request = Request { model, stream: stream == Some(true), ..Request::default() };
        request.prompt.extras.dialect = Some(dialect);
        Self { request, dialect, files: Vec::new(), carried: HashMap::new() }
    }

    pub fn finish(mut self) -> Request {
        self.end_files();
        if !self.carried.is_empty() {
            let turns = self.request.prompt.messages.chunk_by_mut(|a, b| a.is_from_model() == b.is_from_model());
            turns.for_each(|turn| redeem(turn, &mut self.carried));
        }
        self.request
    }

    pub fn push(&mut self, message: impl Into<Message>) -> Result<(), Error> {
        self.end_files();
        let messages = &mut self.request.prompt.messages;
        if messages.len() == MAX_ITEMS {
            return Err(Error::invalid("", format_args!("the conversation has more than {MAX_ITEMS} parts")));
        }
        messages.push(message.into());
        Ok(())
    }

    pub fn stateful(&mut self, part: Part, state: Option<State>) -> Result<(), Error> {
        self.push(Message { part, state, cache: None })
    }

    /// Keeps texts and files in their order. A message has its files before its text.
    pub fn say(&mut self, role: Role, said: Said) -> Result<(), Error> {
        match (role, said) {
            (Role::System, Said::Text(text)) => self.push(Part::System(text)),
            (Role::Assistant, Said::Text(text)) => self.push(Part::Content(text)),
            (Role::User, Said::Text(text)) => {
                let documents = mem::take(&mut self.files);
                self.push(Part::User { text, documents })
            }
            (Role::User, Said::File(_)) if self.files.len() == MAX_ITEMS => Err(Error::invalid("", "too many files")),
            (Role::User, Said::File(document)) => {
                self.files.push(document);
                Ok(())
            }
            (Role::Tool, _) => Err(Error::invalid("role", "a tool's result is an item of its own")),
            (_, Said::File(_)) => Err(Error::invalid("type", "only a user or a tool can send a file")),
        }
    }

    pub fn call(&mut self, id: Text, name: Text, arguments: Text, state: Option<State>) -> Result<(), Error> {
        self.stateful(Part::Call(Call { id, name, arguments }), state)
    }

    pub fn result(&mut self, id: Text, failed: bool, parts: Vec<Said>) -> Result<(), Error> {
        let (mut texts, mut documents) = (Vec::new(), Vec::new());
        for part in parts {
            match part {
                Said::Text(text) => texts.push(text),
                Said::File(document) => documents.push(document),
            }
        }
        let content = if texts.len() == 1 { texts.remove(0) } else { Text::join(&texts, "\n") };
        let failure = failed.then(Default::default);
        self.push(Part::Result(ToolResult { id, name: Text::EMPTY, content, failure, documents }))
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
        let marked = self.request.prompt.messages.last().and_then(|last| last.cache).filter(|_| self.files.is_empty());
        self.mark(marked.or(cache_mark(control)));
    }

    fn end_files(&mut self) {
        if !self.files.is_empty() {
            let documents = mem::take(&mut self.files);
            self.request.prompt.messages.push(Part::User { text: Text::EMPTY, documents }.into());
        }
    }

    /// Takes a call's token, and gives any other back.
    pub fn carry(&mut self, token: Option<Token>) -> Option<Token> {
        let token = token?;
        let Some((shown, _)) = &token.call else { return Some(token) };
        self.carried.insert(shown.clone(), token);
        None
    }

    pub fn hosted_tool(&mut self, kind: Text, declaration: Json) {
        self.request.prompt.hosted_tools.push(HostedTool { dialect: self.dialect, kind, declaration });
    }

    /// `name` is a function's, or the name or type of a hosted tool. Call this once the tools are known.
    pub fn force(&mut self, name: Text) -> Result<(), Error> {
        let prompt = &mut self.request.prompt;
        prompt.settings.tool_use = match prompt.hosted_tools.iter().position(|it| it.kind == name || it.declares(&name))
        {
            None => ToolUse::Use(Box::new(Tool { name, ..Tool::default() })),
            Some(_) if prompt.hosted_tools.len() == 1 && prompt.tools.is_empty() => ToolUse::Any,
            Some(_) => return Err(Error::invalid("", "a provider's own tool can be forced only as the one tool")),
        };
        Ok(())
    }

    pub fn effort(&mut self, effort: Option<Effort>) {
        self.request.prompt.settings.reasoning = effort.map(|effort| Reasoning { effort });
    }

    /// The effort that a budget comes nearest to. A model that takes budgets gets the budget itself.
    pub fn budget(&mut self, tokens: u32) -> Effort {
        self.request.prompt.extras.thinking_budget = Some(tokens);
        match tokens {
            0..4096 => Effort::Low,
            4096..12_288 => Effort::Medium,
            _ => Effort::High,
        }
    }

    /// Warns of the fields of an object inside the request that nothing has read.
    pub fn ignore(&mut self, place: &str, rest: Rest) {
        rest.iter().for_each(|(name, _)| self.ignored(place, name));
    }

    pub fn known<T>(&mut self, place: &str, Open(known, rest): Open<T>) -> T {
        self.ignore(place, rest);
        known
    }

    /// The history holds something that cannot be left out, and that only this dialect can carry.
    pub fn bind_to_dialect(&mut self, kind: &Text) {
        self.request.prompt.extras.bound_by.get_or_insert_with(|| kind.clone());
    }

    pub fn ignored(&mut self, place: &str, name: &str) {
        let message = format!("`{place}.{name:.64}` was left out: the gateway does not carry it.");
        self.request.warnings.add(WarningReason::ParameterDropped, message);
    }

    /// Sorts the top-level fields that nothing has read.
    pub fn extras(&mut self, rest: Rest, rules: &[(&str, Rule)]) -> Result<(), Error> {
        'fields: for (name, value) in rest {
            let mut essential = false;
            for (_, rule) in rules.iter().filter(|(ruled, _)| *ruled == name) {
                match rule {
                    Rule::Idle(idle) if value.as_str().trim_end_matches(".0").replace(' ', "") == *idle => {
                        continue 'fields;
                    }
                    Rule::Idle(_) => {}
                    Rule::Essential => essential = true,
                    Rule::Refused(why) => return Err(Error::invalid(name, why)),
                }
            }
            self.request.prompt.extras.fields.push(Extra { name, value, essential });
        }
        Ok(())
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
