//! The reasons of failed tool calls. The manual's list is generated from these comments.

use strum::{EnumMessage, EnumString, IntoStaticStr, VariantArray};

/// Why a call to a stored tool failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumMessage, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum FailureReason {
    /// The arguments do not fit the tool's schema. The call was not placed.
    InvalidArguments,
    /// There is no such tool.
    ToolUnknown,
    /// An argument differs from the value that the caller or the tool fixes for it. The call was not placed.
    ArgumentConflict,
    /// A placeholder has no value. The call was not placed.
    PlaceholderMissing,
    /// The turn has too many calls, or the run too many child runs. The call was not placed.
    TooManyCalls,
    /// The run ended before the call was placed.
    NotRun,

    /// The call needed approval, and was denied.
    Denied,
    /// The call needed approval, and nobody decided within the tool's `waitMs`.
    ApprovalExpired,
    /// The tool's target changed after approval was asked for. The call was not placed.
    ToolChanged,
    /// The callback token was lost, and not handed over again within the tool's `waitMs`.
    CallbackTokenMissing,

    /// The tool is in the caller's app, and the request sent no callback origin.
    CallbackOriginMissing,
    /// The callback origin is not registered.
    CallbackOriginNotAllowed,
    /// The tool's URL cannot be used.
    InvalidUrl,
    /// The tool's address is one that the gateway may not connect to.
    AddressBlocked,
    /// The callback origin is a tunnel, and the run's key has no listener on it. The call was not placed.
    TunnelOffline,

    /// The tool answered with a status other than 2xx. The model gets the start of the body.
    HttpStatus,
    /// A `GET`, or an MCP handshake, got no answer in time.
    Timeout,
    /// The tool could not be reached, or a `GET` broke off.
    ConnectionFailed,
    /// A call other than a `GET` was sent and not answered. It may have taken effect.
    OutcomeUnknown,
    /// The response is over the limit.
    ResponseTooLarge,
    /// The response is not text or a file that can be read.
    ResponseUnreadable,
    /// The tool returned a file that holds a secret.
    SecretInFile,

    /// An MCP tool's result has `isError`.
    ToolError,
    /// An MCP server answered with a JSON-RPC error.
    McpError,
    /// An MCP server asked for further input or made a task.
    InputRequired,

    /// An agent's run failed.
    ChildRunFailed,
    /// Agents nest deeper than `[limits] agent_depth`.
    AgentDepthExceeded,
}
