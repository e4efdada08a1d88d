//! A run as a conversation: all that its model was given, the runs before and after it, and the provider's requests.

use askama::Template;
use axum::Extension;
use axum::extract::Path;
use serde::Serialize;
use toolgate_model::Run;
use toolgate_model::transcript::Transcript;
use toolgate_wire::json::Text;
use toolgate_wire::{Error, Message, Part, Tool};

use super::run::load;
use crate::context::{Asked, PageResult, RequestContext, page};
use crate::excerpt::Excerpt;
use crate::form::Form;

/// Until the page is asked for whole texts.
const MAX_EARLIER_SHOWN: usize = 100;

#[derive(Template)]
#[template(path = "conversation.html")]
pub struct Conversation<'a> {
    query: &'a Form,
    run: &'a Run,
    transcript: Transcript,
    earlier_run: Option<String>,
    later_run: Option<String>,
}

impl<'a> Conversation<'a> {
    pub async fn load(context: &RequestContext, query: &'a Form, run: &'a Run) -> Result<Self, Error> {
        let transcript = context.store().transcript(run).await?;
        let (earlier_run, later_run) = context.store().neighbours(run).await?;
        Ok(Self { query, run, transcript, earlier_run, later_run })
    }

    /// How many of the messages belong to earlier turns.
    fn earlier_count(&self) -> usize {
        self.transcript.messages.iter().rposition(Message::is_from_model).map_or(0, |last| last + 1)
    }

    fn earlier(&self) -> &[Message] {
        let count = self.earlier_count();
        let first = if self.query.has("whole") { 0 } else { count.saturating_sub(MAX_EARLIER_SHOWN) };
        &self.transcript.messages[first..count]
    }

    fn input(&self) -> &[Message] {
        &self.transcript.messages[self.earlier_count()..]
    }

    fn tools(&self) -> Vec<&Tool> {
        self.transcript.all_tools().collect()
    }

    /// The headings and the JSON of those that the run had.
    fn settings(&self) -> Vec<(&'static str, Text)> {
        let Transcript { options, response_schema, .. } = &self.transcript;
        let all = [
            ("Parameters", json(&options.parameters)),
            ("Variables", json(&options.variables)),
            ("Response schema", json(response_schema)),
            ("Tools that the provider runs", json(&options.hosted_tools)),
        ];
        all.into_iter().filter(|(_, text)| !["{}", "[]", "null"].contains(&text.escaped())).collect()
    }

    fn excerpt(&self, text: &Text) -> Excerpt {
        if self.query.has("whole") { Excerpt::whole(text) } else { Excerpt::start(text) }
    }
}

fn json(value: &impl Serialize) -> Text {
    serde_json::to_string(value).unwrap_or_default().into()
}

#[derive(Template)]
#[template(path = "request.html")]
struct RequestPage<'a> {
    context: &'a RequestContext,
    run: &'a Run,
    model: &'a str,
    body: Excerpt,
}

pub async fn request(Extension((context, _)): Asked, Path((id, attempt)): Path<(String, usize)>) -> PageResult {
    let run = load(context.store(), &id).await?;
    let body = Excerpt::whole(&context.store().provider_request(&run, attempt).await?.into());
    Ok(page(&RequestPage { context: &context, run: &run, model: &run.responses[attempt].model, body }, None))
}
