//! What a run can wait for, and the answers that end a wait.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_wire::json::{Text, null_as_default};
use toolgate_wire::{Document, Failure};

use crate::OriginSource;

/// Who may approve a tool's calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Approver {
    /// The run's own key, or an admin.
    Caller,
    Admin,
}

/// The database stores these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WaitKind {
    /// A decision on a call.
    Approval = 0,
    /// The result of an async tool.
    Result = 1,
    /// The callback token, which no node holds any more.
    Token = 2,
}

/// One thing that a run needs from outside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wait {
    pub kind: WaitKind,
    /// The run that made the call, which may be a child.
    pub run_id: String,
    pub call_id: Text,
    pub name: Text,
    pub arguments: Text,
    pub target_url: Option<String>,
    pub origin_source: Option<OriginSource>,
    /// For an approval, who may decide.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approver: Option<Approver>,
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
}

/// Tells one wait from all others.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WaitId {
    pub run_id: String,
    pub call_id: String,
    pub kind: WaitKind,
}

impl Wait {
    pub fn id(&self) -> WaitId {
        WaitId { run_id: self.run_id.clone(), call_id: self.call_id.to_string(), kind: self.kind }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Answer {
    Decision(Approval),
    Result(AsyncResult),
    /// Nothing came in time.
    Expired,
}

/// A decision on a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    pub approved: bool,
    /// The key that decided.
    pub key_id: String,
    /// The person who decided, as that key named them.
    pub by: Option<String>,
    pub message: Option<String>,
    #[schemars(with = "String")]
    pub at: Timestamp,
}

/// What an async tool delivers after it has answered 202.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AsyncResult {
    #[serde(default, deserialize_with = "null_as_default")]
    pub content: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub documents: Vec<Document>,
}
