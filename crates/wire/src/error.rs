//! What a caller is told when a request fails, or succeeds with something left out.

use std::borrow::Cow;
use std::fmt::Display;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The stable name of an error. Each has one HTTP status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    InvalidJson,
    InvalidHeader,
    InvalidQuery,
    Unauthorized,
    BudgetExceeded,
    Forbidden,
    NotFound,
    ModelNotFound,
    FlowNotFound,
    MethodNotAllowed,
    RequestTimeout,
    Conflict,
    BodyTooLarge,

    InvalidRequest,
    LimitExceeded,
    UnpairedToolCall,
    ToolUseUnsupported,
    SchemaUnsupported,
    ProviderNotConfigured,
    ProviderRejected,
    ContextLengthExceeded,
    PriceUnknown,
    FileUnsupported,
    FileUnreadable,
    AddressBlocked,
    ToolUnknown,
    ParameterMissing,
    EnvironmentUnknown,
    VersionNotPinned,
    StateExpired,
    ToolFailed,
    ToolLimitReached,
    CostLimitReached,

    RateLimited,
    ProviderRateLimited,
    Cancelled,

    ProviderError,
    ProviderUnavailable,
    ProviderAuthFailed,
    ProviderQuotaExhausted,
    ToolChoiceNotHonoured,
    SchemaViolation,

    Overloaded,
    StoreUnavailable,
    Interrupted,

    ProviderTimeout,
    TimeLimitReached,
}

impl Reason {
    pub fn status(self) -> u16 {
        use Reason::*;
        match self {
            InvalidJson | InvalidHeader | InvalidQuery => 400,
            Unauthorized => 401,
            BudgetExceeded => 402,
            Forbidden => 403,
            NotFound | ModelNotFound | FlowNotFound => 404,
            MethodNotAllowed => 405,
            RequestTimeout => 408,
            Conflict => 409,
            BodyTooLarge => 413,
            InvalidRequest | LimitExceeded | UnpairedToolCall | ToolUseUnsupported | SchemaUnsupported => 422,
            ProviderNotConfigured | ProviderRejected | ContextLengthExceeded | PriceUnknown => 422,
            FileUnsupported | FileUnreadable | AddressBlocked => 422,
            ToolUnknown | ParameterMissing | EnvironmentUnknown | VersionNotPinned | StateExpired => 422,
            ToolFailed | ToolLimitReached | CostLimitReached => 422,
            RateLimited | ProviderRateLimited => 429,
            Cancelled => 499,
            ProviderError | ProviderUnavailable | ProviderAuthFailed | ProviderQuotaExhausted => 502,
            ToolChoiceNotHonoured | SchemaViolation => 502,
            Overloaded | StoreUnavailable | Interrupted => 503,
            ProviderTimeout | TimeLimitReached => 504,
        }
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

/// A failed request. The message names the field or cause, and the way out.
#[derive(Clone, Debug, PartialEq, thiserror::Error, Serialize, Deserialize, JsonSchema)]
#[error("{message}")]
pub struct Error {
    pub code: u16,
    pub reason: Reason,
    pub message: String,
    #[serde(skip)]
    pub retry_after: Option<Duration>,
}

impl Error {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { code: reason.status(), reason, message: message.into(), retry_after: None }
    }

    /// A field that has the wrong shape or value.
    pub fn invalid(field: impl Display, problem: impl Display) -> Self {
        Self::new(Reason::InvalidRequest, format!("`{field}`: {problem}."))
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }
}

/// Something that was left out, emulated or changed on the way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    pub reason: Cow<'static, str>,
    pub message: String,
}

/// A run's warnings. Every round meets the same ones again, so each is kept once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Warnings(Vec<Warning>);

impl Warnings {
    /// A request of a thousand tools can earn a thousand warnings of one kind; the first of them tell the story.
    const MAX_OF_A_KIND: usize = 32;

    pub fn add(&mut self, reason: impl Into<Cow<'static, str>>, message: impl Into<String>) {
        let mut warning = Warning { reason: reason.into(), message: message.into() };
        if self.0.contains(&warning) {
            return;
        }
        let of_its_kind = self.0.iter().filter(|known| known.reason == warning.reason).count();
        if of_its_kind == Self::MAX_OF_A_KIND {
            warning.message = "There are more warnings of this kind.".into();
        }
        if of_its_kind <= Self::MAX_OF_A_KIND {
            self.0.push(warning);
        }
    }

    pub fn extend(&mut self, others: Self) {
        others.0.into_iter().for_each(|warning| self.add(warning.reason, warning.message));
    }
}

impl std::ops::Deref for Warnings {
    type Target = [Warning];

    fn deref(&self) -> &[Warning] {
        &self.0
    }
}
