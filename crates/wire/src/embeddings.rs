//! A request for embeddings, which passes to hosts that imitate OpenAI.

use bytes::Bytes;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::catalog::Model;
use crate::dialect::Dialect;
use crate::dialect::downstream::Request;
use crate::dialect::downstream::fields::{List, Open, read};
use crate::json::{self, Json, Text, writer};
use crate::reply::{Verbatim, verbatim};
use crate::{Error, Message, Outgoing, WarningReason};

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

/// Every field of the client's request but `model`.
#[derive(Clone, Debug)]
pub struct Embeddings(Vec<(String, Json)>);

impl Embeddings {
    /// Reads a client's request for embeddings. Its inputs are messages too, for the record.
    pub fn read(body: Bytes, max_nesting: usize) -> Result<(Request, Self), Error> {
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
        Ok((request, Self(fields)))
    }

    pub fn request(&self, model: &Model) -> Result<Outgoing, Error> {
        if !matches!(model.dialect, Some(Dialect::OpenaiChat | Dialect::OpenaiResponses)) {
            let problem = format!("embeddings pass only to OpenAI-compatible hosts, and {} is not on one", model.id);
            return Err(Error::invalid("model", problem));
        }
        let mut body = Vec::new();
        writer::object(&mut body, |body| {
            body.field("model", &model.name);
            self.0.iter().for_each(|(name, value)| _ = body.entry(name, value));
        });
        Ok(Outgoing { path: "/embeddings".to_owned(), headers: Vec::new(), body: body.into() })
    }

    pub fn read_reply(body: Bytes) -> Result<Verbatim, Error> {
        #[derive(Deserialize)]
        struct Vectors {
            data: Option<Vec<IgnoredAny>>,
            usage: Option<Counts>,
        }
        #[derive(Deserialize)]
        struct Counts {
            prompt_tokens: Option<u64>,
            total_tokens: Option<u64>,
        }
        verbatim(body, |Vectors { data, usage }| {
            data.filter(|data| !data.is_empty())?;
            Some(usage.and_then(|counts| counts.prompt_tokens.or(counts.total_tokens)))
        })
    }
}
