//! The fields of a provider's error, and what they mean.
//!
//! A code must match whole. Where a provider gives no code, its message counts only by how it begins, because the rest
//! may quote the request.

use std::time::Duration;

use serde_json::Value;

use crate::Reason;

/// How to know one kind of error. All is in lower case.
struct Signs {
    codes: &'static [&'static str],
    openings: &'static [&'static str],
}

/// A limit that waiting will not lift.
const EXHAUSTED: Signs = Signs {
    codes: &[
        "insufficient_quota",
        "billing_hard_limit_reached",
        "billing_error",
        "credit_balance_exhausted",
        "enforced_spend_limit_reached",
    ],
    openings: &["your credit balance is too low"],
};
const BAD_KEY: Signs = Signs { codes: &["api_key_invalid", "invalid_api_key"], openings: &["incorrect api key"] };
const OVERFLOW: Signs = Signs {
    codes: &["context_length_exceeded", "exceed_context_size_error", "too_many_prompt_tokens", "too_many_tokens"],
    openings: &[
        "prompt is too long",
        "prompt too long",
        "prompt contains ",
        "input is too long",
        "input tokens exceeded",
        "input length and `max_tokens` exceed context limit",
        "this model's maximum context length",
        "this model's maximum prompt length",
        "this endpoint's maximum context length",
        "please reduce the length of the messages",
        "the input token count",
        "your input exceeds the context window",
        "too many tokens",
    ],
};
/// Several hosts answer an unknown model with a 400.
const UNKNOWN_MODEL: Signs = Signs {
    codes: &["model_not_found", "invalid_model"],
    openings: &["model not found", "the provided model identifier is invalid", "the supported api model names"],
};
/// The model wrote a bad call, which is no fault of the request.
const BAD_GENERATION: Signs = Signs { codes: &["tool_use_failed"], openings: &[] };
const FOREIGN_REASONING: Signs = Signs {
    codes: &["invalid_encrypted_content"],
    openings: &[
        "invalid `signature` in `thinking` block",
        "invalid `data` in `redacted_thinking` block",
        "could not decrypt the provided encrypted_content",
        "the encrypted content",
    ],
};
const OVERSIZED: Signs = Signs { codes: &["request_too_large"], openings: &["request payload size exceeds"] };

/// What Bedrock puts before a model's own message.
const WRAPPERS: [&str; 2] = ["validationexception: ", "the model returned the following errors: "];

/// The status that an error stands for, by a part of its code, when it comes inside a 200.
const STATUS_BY_CODE: &[(&str, u16)] = &[
    ("rate_limit", 429),
    ("throttling", 429),
    ("resource_exhausted", 429),
    ("timeout", 504),
    ("authentication", 401),
    ("permission", 403),
    ("accessdenied", 403),
    ("invalid_request", 400),
    ("invalid_prompt", 400),
    ("validation", 400),
];

#[derive(Default)]
pub(super) struct Refusal {
    /// The provider's own words, for the caller.
    pub quote: String,
    pub retry_delay: Option<Duration>,
    codes: Vec<String>,
    /// The provider's, and that of its upstream if it is a router.
    messages: Vec<String>,
    status: Option<u16>,
    daily_quota: bool,
    moderated: bool,
}

impl Refusal {
    pub fn read(body: &str) -> Self {
        let mut refusal = Self::default();
        let (said, upstream) = refusal.add(body);
        refusal.quote = said;
        // OpenRouter's own message says only that its upstream failed.
        if let Some(upstream) = upstream {
            refusal.add(&upstream);
            refusal.quote += &format!(" ({upstream})");
        }
        refusal
    }

    /// Returns the error's message, and the error that it wraps.
    fn add(&mut self, body: &str) -> (String, Option<String>) {
        let parsed: Value = serde_json::from_str(body).unwrap_or_default();
        let root = parsed.get(0).unwrap_or(&parsed);
        let error = root.get("error").filter(|error| !error.is_null()).unwrap_or(root);
        let details = error["details"].as_array().map_or(std::slice::from_ref(&error["details"]), Vec::as_slice);

        let codes = ["code", "type", "status", "error_type"].map(|name| &error[name]);
        let detailed = details.iter().flat_map(|detail| [&detail["reason"], &detail["error_code"]]);
        self.codes.extend(codes.into_iter().chain(detailed).filter_map(Value::as_str).map(str::to_ascii_lowercase));
        let number = [&error["code"], &error["status_code"]].into_iter().find_map(Value::as_u64);
        self.status = self.status.or(number.filter(|number| (400..600).contains(number)).map(|number| number as u16));

        // Google names the quota and the wait in the body.
        let violations = details.iter().flat_map(|detail| detail["violations"].as_array()).flatten();
        let mut quotas = details.iter().chain(violations).filter_map(|detail| detail["quotaId"].as_str());
        self.daily_quota |= quotas.any(|quota| quota.contains("PerDay"));
        let delay = details.iter().find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok());
        self.retry_delay = self.retry_delay.or(delay.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()));
        self.moderated |= ["flagged_input", "reasons"].iter().any(|name| !error["metadata"][name].is_null());

        let said = [error, &error["message"], &error["Message"], &error["detail"]].into_iter().find_map(Value::as_str);
        let said = said.unwrap_or(body).trim();
        self.messages.push(unwrapped(&said.to_ascii_lowercase()).to_owned());
        (said.to_owned(), error["metadata"]["raw"].as_str().map(str::to_owned))
    }

    fn shows(&self, signs: &Signs) -> bool {
        self.codes.iter().any(|code| signs.codes.contains(&code.as_str()))
            || self.messages.iter().any(|message| signs.openings.iter().any(|opening| message.starts_with(opening)))
    }

    /// `status` is `None` for an error inside a 200.
    pub fn reason(&self, status: Option<u16>) -> Reason {
        let spend_limit = || self.codes.iter().any(|code| code.ends_with("spend_limit_exceeded"));
        // OpenRouter begins with the name that it was sent.
        let invalid_id = || self.messages[0].split_once(' ').is_some_and(|(_, rest)| rest == "is not a valid model id");
        match status.unwrap_or_else(|| self.implied_status()) {
            402 => Reason::ProviderQuotaExhausted,
            _ if self.shows(&EXHAUSTED) || spend_limit() => Reason::ProviderQuotaExhausted,
            429 if self.daily_quota => Reason::ProviderQuotaExhausted,
            429 => Reason::ProviderRateLimited,
            403 if self.moderated => Reason::ProviderRejected,
            401 | 403 | 498 => Reason::ProviderAuthFailed,
            400 if self.shows(&BAD_KEY) => Reason::ProviderAuthFailed,
            _ if self.shows(&OVERFLOW) => Reason::ContextLengthExceeded,
            _ if self.shows(&BAD_GENERATION) => Reason::ProviderError,
            // A 404 is either the model's or a wrong `base_url`'s, and hosts word the first in many ways.
            404 if self.messages[0].contains("model") => Reason::ModelNotFound,
            400 | 404 if self.shows(&UNKNOWN_MODEL) || invalid_id() => Reason::ModelNotFound,
            400 | 413 | 415 | 422 => Reason::ProviderRejected,
            408 | 504 => Reason::ProviderTimeout,
            409 | 424 | 500 | 502.. => Reason::ProviderUnavailable,
            _ => Reason::ProviderError,
        }
    }

    pub fn is_of_reasoning(&self) -> bool {
        self.shows(&FOREIGN_REASONING)
    }

    pub fn is_of_size(&self) -> bool {
        self.shows(&OVERSIZED)
    }

    fn implied_status(&self) -> u16 {
        let named = STATUS_BY_CODE.iter().find(|(part, _)| self.codes.iter().any(|code| code.contains(part)));
        self.status.or(named.map(|(_, status)| *status)).unwrap_or(500)
    }
}

/// A message without what only says where it came from, such as Anthropic's `messages.1.content.0: `.
fn unwrapped(message: &str) -> &str {
    let message = WRAPPERS.iter().fold(message, |rest, wrapper| rest.strip_prefix(wrapper).unwrap_or(rest));
    let is_path = |path: &str| path.starts_with("messages.") && !path.contains(' ');
    message.split_once(": ").filter(|(path, _)| is_path(path)).map_or(message, |(_, rest)| rest)
}
