//! A run as lists show it. Its JSON is the record's with the bulky fields left out, so it is read straight from that.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_engine::{ModelSummary, OriginSource, Status};
use toolgate_wire::{Error, Failure, Usage, Warnings};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RunSummary {
    pub id: String,
    pub status: Status,
    #[schemars(with = "String")]
    pub timestamp: Timestamp,
    pub milliseconds: u64,
    pub flow: Option<String>,
    pub version: Option<u32>,
    pub environment: Option<String>,
    pub model: Option<ModelSummary>,
    pub tags: Vec<String>,
    pub callback_origin: Option<String>,
    pub key_id: String,
    pub customer_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_run_id: Option<String>,
    pub usage: Usage,
    pub warnings: Warnings,
    pub error: Option<Error>,
    pub tool_calls: Vec<CallSummary>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CallSummary {
    pub name: String,
    pub http_status: Option<u16>,
    pub target_url: Option<String>,
    pub origin_source: Option<OriginSource>,
    pub failure: Option<Failure>,
}
