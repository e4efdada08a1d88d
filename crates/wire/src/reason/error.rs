//! The reasons of failed requests. The manual's list is generated from these comments.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumMessage, EnumProperty, IntoStaticStr, VariantArray};

/// The stable name of an error. Each has one HTTP status.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    EnumMessage,
    EnumProperty,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    /// The body is not JSON.
    #[strum(props(status = 400))]
    InvalidJson,
    /// A header has a value that cannot be used.
    #[strum(props(status = 400))]
    InvalidHeader,
    /// The query string has an unknown name or a bad value.
    #[strum(props(status = 400))]
    InvalidQuery,
    /// The key is missing or not valid.
    #[strum(props(status = 401))]
    Unauthorized,
    /// The key's or the customer's budget is spent.
    #[strum(props(status = 402))]
    BudgetExceeded,
    /// The key may not do this.
    #[strum(props(status = 403))]
    Forbidden,
    /// There is no such route, run or definition.
    #[strum(props(status = 404))]
    NotFound,
    /// Neither the catalog nor the provider knows the model.
    #[strum(props(status = 404))]
    ModelNotFound,
    /// There is no such flow.
    #[strum(props(status = 404))]
    FlowNotFound,
    /// The route does not take this method.
    #[strum(props(status = 405))]
    MethodNotAllowed,
    /// The request's body did not arrive in time.
    #[strum(props(status = 408))]
    RequestTimeout,
    /// The request contradicts the present state.
    #[strum(props(status = 409))]
    Conflict,
    /// The route is not served over a WebSocket. Send the request over HTTP.
    #[strum(props(status = 426))]
    UpgradeRequired,
    /// The body is over `[limits] body_bytes`.
    #[strum(props(status = 413))]
    BodyTooLarge,

    /// A field has the wrong shape or value.
    #[strum(props(status = 422))]
    InvalidRequest,
    /// The request is over one of the limits.
    #[strum(props(status = 422))]
    LimitExceeded,
    /// A call has no result, or a result has no call.
    #[strum(props(status = 422))]
    UnpairedToolCall,
    /// The model cannot use tools.
    #[strum(props(status = 422))]
    ToolUseUnsupported,
    /// The schema cannot be given to this model.
    #[strum(props(status = 422))]
    SchemaUnsupported,
    /// The model's provider is not set up.
    #[strum(props(status = 422))]
    ProviderNotConfigured,
    /// The provider refused the request.
    #[strum(props(status = 422))]
    ProviderRejected,
    /// The conversation is too long for the model.
    #[strum(props(status = 422))]
    ContextLengthExceeded,
    /// Spending is limited, and the model has no known price.
    #[strum(props(status = 422))]
    PriceUnknown,
    /// The model cannot take the file, and no processor may convert it.
    #[strum(props(status = 422))]
    FileUnsupported,
    /// The file cannot be fetched or read.
    #[strum(props(status = 422))]
    FileUnreadable,
    /// The address is one that the gateway may not connect to.
    #[strum(props(status = 422))]
    AddressBlocked,
    /// There is no such stored tool.
    #[strum(props(status = 422))]
    ToolUnknown,
    /// The flow needs a parameter that was not sent.
    #[strum(props(status = 422))]
    ParameterMissing,
    /// There is no such environment.
    #[strum(props(status = 422))]
    EnvironmentUnknown,
    /// The flow has no version pinned in this environment.
    #[strum(props(status = 422))]
    VersionNotPinned,
    /// The request continues a run whose record is gone or incomplete.
    #[strum(props(status = 422))]
    StateExpired,
    /// The request continues a thread that its provider would store.
    #[strum(props(status = 422))]
    ThreadUnsupported,
    /// The run cannot be replayed, because its content or its files were not kept, or it has no turn of a model.
    #[strum(props(status = 422))]
    NotReplayable,
    /// A call failed, and `onToolFailure` is `abort`.
    #[strum(props(status = 422))]
    ToolFailed,
    /// The model still wants tools after the last allowed round.
    #[strum(props(status = 422))]
    ToolLimitReached,
    /// The run has cost `maxCostUsd`.
    #[strum(props(status = 422))]
    CostLimitReached,

    /// The key is over its `requestsPerMinute`.
    #[strum(props(status = 429))]
    RateLimited,
    /// The provider is limiting the gateway's requests.
    #[strum(props(status = 429))]
    ProviderRateLimited,
    /// The run was cancelled, or its caller left.
    #[strum(props(status = 499))]
    Cancelled,

    /// The provider's reply cannot be used.
    #[strum(props(status = 502))]
    ProviderError,
    /// The provider is down or overloaded.
    #[strum(props(status = 502))]
    ProviderUnavailable,
    /// The provider refused the gateway's own credentials.
    #[strum(props(status = 502))]
    ProviderAuthFailed,
    /// The gateway's account with the provider has no credit.
    #[strum(props(status = 502))]
    ProviderQuotaExhausted,
    /// The model broke `toolUse` twice.
    #[strum(props(status = 502))]
    ToolChoiceNotHonoured,
    /// The answer does not fit `responseSchema`, even after a repair.
    #[strum(props(status = 502))]
    SchemaViolation,

    /// The gateway is too busy.
    #[strum(props(status = 503))]
    Overloaded,
    /// The gateway's database cannot be used.
    #[strum(props(status = 503))]
    StoreUnavailable,
    /// The gateway stopped before the run ended.
    #[strum(props(status = 503))]
    Interrupted,

    /// The provider sent nothing in time.
    #[strum(props(status = 504))]
    ProviderTimeout,
    /// The run used up its time.
    #[strum(props(status = 504))]
    TimeLimitReached,
}

impl Reason {
    pub fn status(self) -> u16 {
        self.get_int("status").map_or(500, |status| status as u16)
    }

    /// Whether the same request may succeed a little later.
    pub fn is_transient(self) -> bool {
        use Reason::*;
        matches!(
            self,
            RateLimited | ProviderRateLimited | ProviderUnavailable | ProviderTimeout | Overloaded | StoreUnavailable
        )
    }
}
