//! Requests to a provider that are not turns. The provider's whole reply is the answer, as one opaque part.

use bytestring::ByteString;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::catalog::Model;
use crate::dialect::downstream::Request;
use crate::dialect::downstream::fields::{List, Open, read};
use crate::dialect::{Dialect, Upstream};
use crate::fit::Fitted;
use crate::json::{self, Json, Text, writer};
use crate::reply::{Assembler, Decoder, failure, parse};
use crate::{Error, FinishReason, Message, Outgoing, WarningReason};

/// The settings of an embedding, over the hosts that imitate OpenAI.
const EMBEDDING_FIELDS: [&str; 8] = [
    "encoding_format",
    "dimensions",
    "output_dimension",
    "output_dtype",
    "input_type",
    "task",
    "truncate",
    "normalize",
];

#[derive(Clone, Debug)]
pub enum Errand {
    CountTokens,
    /// With every field of the request but `model`.
    Embed(Vec<(String, Json)>),
}

impl Errand {
    pub fn suits(&self, model: &Model) -> bool {
        match self {
            Self::CountTokens => model.dialect == Some(Dialect::Anthropic) && !model.quirks.vertex,
            Self::Embed(_) => matches!(model.dialect, Some(Dialect::OpenaiChat | Dialect::OpenaiResponses)),
        }
    }

    /// Reads a client's request for embeddings. Its inputs are messages too, for the record.
    pub fn read_embeddings(body: bytes::Bytes, max_nesting: usize) -> Result<Request, Error> {
        #[derive(Deserialize)]
        struct Body {
            model: Text,
            input: Json,
            user: Option<Text>,
        }
        let Open(Body { model, input, user }, rest) = json::parse_request(body, max_nesting)?;
        let mut request = Request { model, user, ..Request::default() };
        // A flat list of numbers is one input, already cut into tokens.
        let is_many = input.as_str().strip_prefix('[').is_some_and(|it| it.trim_start().starts_with(['"', '[', ']']));
        let inputs = if is_many { read::<List<Json>>("input", &input)?.0 } else { vec![input.clone()] };
        if inputs.is_empty() || inputs.iter().any(|input| !input.is_array() && input.as_text().is_none()) {
            return Err(Error::invalid("input", "it must be a text or a list of tokens, or a list of at least one"));
        }
        let said = inputs.iter().map(|input| Message::user(input.as_text().unwrap_or_else(|| input.stringify())));
        request.prompt.messages = said.collect();

        let (mut fields, unknown): (Vec<_>, _) = rest.into_iter().partition(|it| EMBEDDING_FIELDS.contains(&&*it.0));
        for (name, _) in unknown {
            request.warnings.add(
                WarningReason::ParameterDropped,
                format!("`{name:.64}` was left out: the gateway does not carry it."),
            );
        }
        fields.push(("input".into(), input));
        request.prompt.extras.errand = Some(Self::Embed(fields));
        Ok(request)
    }
}

pub(crate) fn embeddings(fields: &[(String, Json)], model: &Model) -> Outgoing {
    let mut body = Vec::new();
    writer::object(&mut body, |body| {
        body.field("model", &model.name);
        fields.iter().for_each(|(name, value)| _ = body.entry(name, value));
    });
    Outgoing { path: "/embeddings".to_owned(), headers: Vec::new(), body: body.into() }
}

pub(crate) struct Verbatim;

impl Upstream for Verbatim {
    fn encode(&self, fitted: &Fitted<'_>) -> Outgoing {
        Dialect::Anthropic.upstream().encode(fitted)
    }

    fn decoder(&self, _: &Model) -> Box<dyn Decoder> {
        Box::new(Self)
    }
}

impl Decoder for Verbatim {
    fn whole(&mut self, body: &ByteString, turn: &mut Assembler) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Answer {
            input_tokens: Option<u64>,
            data: Option<Vec<IgnoredAny>>,
            usage: Option<Counts>,
        }
        #[derive(Deserialize)]
        struct Counts {
            prompt_tokens: Option<u64>,
            total_tokens: Option<u64>,
        }
        let Answer { input_tokens, data, usage } = parse(body)?;
        let whole: Json = parse(body)?;
        if !whole.is_object() || (input_tokens.is_none() && data.is_none_or(|data| data.is_empty())) {
            return Err(failure::unreadable("it holds no answer"));
        }
        // Counting is free.
        if let Some(used) = input_tokens.map(|_| 0).or(usage.and_then(|it| it.prompt_tokens.or(it.total_tokens))) {
            turn.usage().input_tokens = used;
        }
        turn.opaque(whole);
        turn.finish(FinishReason::EndTurn);
        Ok(())
    }

    fn event(&mut self, _: &ByteString, _: &mut Assembler) -> Result<(), Error> {
        Err(failure::unreadable("it is a stream"))
    }
}
