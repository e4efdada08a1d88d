//! Makes an MCP tool of a typed function.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rmcp::model::{JsonObject, ToolAnnotations};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::{ReplaceBoolSchemas, RestrictFormats};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolgate_model::Key;
use toolgate_wire::json::{Json, parse_request};
use toolgate_wire::{Error, Reason};

use crate::web::{ApiResult, ErrorBody, Incoming};

/// The body that the API would answer with, for a success or for an error.
pub type ToolAnswer = Result<Value, Value>;

type Function = dyn Fn(Incoming) -> Result<BoxFuture<'static, ToolAnswer>, Error> + Send + Sync;

pub struct Tool {
    pub declaration: rmcp::model::Tool,
    /// Fails for a key that may not use it.
    pub check_key: fn(&Key) -> Result<(), Error>,
    function: Box<Function>,
}

impl Tool {
    /// A tool for admins that answers as a handler of the API does.
    pub fn new<A, R, F>(name: &'static str, description: &'static str, function: fn(Incoming, A) -> F) -> Self
    where
        A: DeserializeOwned + JsonSchema + 'static,
        R: Serialize + JsonSchema,
        F: Future<Output = ApiResult<R>> + Send + 'static,
    {
        Self::answering::<A, R>(name, description, move |incoming, arguments| {
            let answer = function(incoming, arguments);
            answer
                .map(|answer| serde_json::to_value(answer.map_err(|error| refusal(&error.0))?.0).map_err(too_deep))
                .boxed()
        })
    }

    /// A tool for admins whose successes have the shape of an `R`.
    pub fn answering<A: DeserializeOwned + JsonSchema, R: JsonSchema>(
        name: &'static str,
        description: &'static str,
        function: impl Fn(Incoming, A) -> BoxFuture<'static, ToolAnswer> + Send + Sync + 'static,
    ) -> Self {
        let settings = SchemaSettings::draft2020_12();
        let declaration = rmcp::model::Tool::new(name, description, schema::<A>(settings.clone().for_deserialize()))
            .with_raw_output_schema(schema::<R>(settings.for_serialize()));
        let function = move |incoming: Incoming| arguments(&incoming).map(|arguments| function(incoming, arguments));
        Self { declaration, check_key: Key::require_admin, function: Box::new(function) }
    }

    pub fn for_keys(self, check_key: fn(&Key) -> Result<(), Error>) -> Self {
        Self { check_key, ..self }
    }

    /// Opens it to `viewer` keys. Clients ask their user before they call a tool that is not marked so.
    pub fn read_only(self) -> Self {
        let annotations = ToolAnnotations::new().read_only(true).open_world(false);
        Self { declaration: self.declaration.with_annotations(annotations), check_key: Key::require_reader, ..self }
    }

    pub async fn call(&self, incoming: Incoming) -> ToolAnswer {
        let allowed = (self.check_key)(&incoming.caller.key);
        allowed.and_then(|()| (self.function)(incoming)).map_err(|error| refusal(&error))?.await
    }
}

pub fn refusal(error: &Error) -> Value {
    json!(ErrorBody::new(error, None))
}

/// Stored JSON may nest as deep as the limit allows, and an answer wraps it in a few levels more.
pub fn too_deep(cause: serde_json::Error) -> Value {
    refusal(&Error::new(Reason::LimitExceeded, format!("It was done, but MCP cannot carry the answer: {cause}.")))
}

/// Read from the request's own bytes, by the API's rules, so that no number loses a digit and an error names its field.
pub fn arguments<A: DeserializeOwned>(incoming: &Incoming) -> Result<A, Error> {
    #[derive(Deserialize)]
    struct Call {
        params: Parameters,
    }
    #[derive(Deserialize)]
    struct Parameters {
        arguments: Option<Json>,
    }
    let arguments = incoming.parse::<Call>()?.params.arguments;
    let text = arguments.as_ref().map_or("{}", Json::as_str);
    parse_request(Bytes::copy_from_slice(text.as_bytes()), incoming.app.engine.limits.json_nesting)
}

/// Common clients refuse `true` as a property's schema, and complain of formats such as `uint32`.
fn schema<T: JsonSchema>(settings: SchemaSettings) -> Arc<JsonObject> {
    let mut no_booleans = ReplaceBoolSchemas::default();
    no_booleans.skip_additional_properties = true;
    let settings = settings.with_transform(no_booleans).with_transform(RestrictFormats::default());
    let mut schema = std::mem::take(settings.into_generator().into_root_schema_for::<T>().ensure_object());
    schema.retain(|keyword, _| !matches!(keyword.as_str(), "$schema" | "title"));
    schema.entry("properties").or_insert_with(|| json!({}));
    Arc::new(schema)
}
