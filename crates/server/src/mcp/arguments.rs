//! The arguments that the API takes from a path, and an MCP tool by name.

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use toolgate_model::Variables;
use toolgate_wire::json::{Json, MAX_NESTING, parse_request};

use crate::api::flow_runs::FlowRunBody;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct WhichRun {
    pub run_id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Verdict {
    pub run_id: String,
    pub call_id: String,
    /// For the record. With a denial, the run's model is given it too.
    pub message: Option<String>,
    /// The person who decided.
    pub by: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Named {
    pub name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WhichFlow {
    pub name: String,
    /// The default is the newest.
    pub version: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPin {
    pub name: String,
    pub version: u32,
    pub environment: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WhichPin {
    pub name: String,
    pub environment: String,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields, transform = without_stream)]
pub struct RunFlow {
    /// The flow's name.
    pub flow: String,
    #[schemars(flatten)]
    pub options: FlowRunBody,
}

fn without_stream(schema: &mut schemars::Schema) {
    schema.get_mut("properties").and_then(|fields| fields.as_object_mut()?.shift_remove("stream"));
}

// serde's `flatten` can neither carry raw JSON nor refuse an unknown field.
impl<'de> Deserialize<'de> for RunFlow {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut fields = Variables::deserialize(input)?;
        let flow = fields.shift_remove("flow").and_then(|name| name.as_text());
        let flow = flow.ok_or_else(|| D::Error::custom("`flow` must be the name of a flow"))?.to_string();
        let rest = Json::object(|rest| fields.iter().for_each(|(name, value)| _ = rest.entry(name, value)));
        let options = parse_request(rest.as_str().to_owned().into(), MAX_NESTING).map_err(D::Error::custom)?;
        Ok(Self { flow, options })
    }
}
