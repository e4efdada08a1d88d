//! Who answers a call. The shape of the tool's URL is the whole switch.

use toolgate_egress::Origin;
use toolgate_wire::{Failure, FailureReason};

use crate::OriginSource;
use crate::definitions::{Origins, Registration, SecretMap, ToolDefinition, ToolUrl};

#[derive(Debug)]
pub struct Target<'a> {
    pub origin: Origin,
    pub source: OriginSource,
    /// The call goes to the caller's own origin, so the caller's token goes with it.
    pub gets_token: bool,
    pub gets_headers: bool,
    pub gets_secret_query: bool,
    /// The URL names the user's own app, and the caller did not say which copy of it is theirs.
    pub lacks_callback: bool,
    pub url: ToolUrl<'a>,
    pub headers: &'a SecretMap,
    pub secret_query: &'a SecretMap,
}

/// Why a call goes nowhere. No stored URL ever stands in: another copy of the app would answer from other data.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TargetError {
    #[error(
        "This tool is served by the caller's own app, and the request did not say where that is. \
         The caller must send the header X-Shuttle-Callback-Url."
    )]
    OriginMissing,
    #[error(
        "The callback origin {0} is not registered for this run's environment. \
         An admin can add it under Settings > Callback origins."
    )]
    OriginNotAllowed(Origin),
    #[error("The tool's `webUrl` cannot be used: {0}.")]
    BadUrl(String),
}

impl TargetError {
    pub fn code_and_reason(&self) -> (u16, FailureReason) {
        match self {
            Self::OriginMissing => (422, FailureReason::CallbackOriginMissing),
            Self::OriginNotAllowed(_) => (403, FailureReason::CallbackOriginNotAllowed),
            Self::BadUrl(_) => (422, FailureReason::InvalidUrl),
        }
    }
}

impl From<TargetError> for Failure {
    fn from(refusal: TargetError) -> Self {
        let (code, reason) = refusal.code_and_reason();
        Self::new(code, reason, refusal.to_string())
    }
}

impl<'a> Target<'a> {
    pub fn resolve(
        tool: &'a ToolDefinition,
        environment: Option<&str>,
        callback: Option<&Origin>,
        registered: &Origins,
    ) -> Result<Self, TargetError> {
        let replaced = environment.and_then(|name| tool.environment_overrides.get(name));
        let bound_url = replaced.and_then(|replaced| replaced.web_url.as_deref());
        let url =
            ToolUrl::parse(bound_url.or(tool.web_url.as_deref()).unwrap_or_default()).map_err(TargetError::BadUrl)?;
        let is_own_app = |origin| bound_url.is_none() && registered.has_exactly(origin);

        let (origin, source) = match (&url.origin, callback) {
            (Some(written), _) if bound_url.is_some() => (written, OriginSource::EnvironmentBinding),
            (Some(written), callback) if callback.is_none() || !is_own_app(written) => {
                (written, OriginSource::ToolDefinition)
            }
            (_, None) => return Err(TargetError::OriginMissing),
            (_, Some(callback)) if registered.registration(callback, environment) == Registration::None => {
                return Err(TargetError::OriginNotAllowed(callback.clone()));
            }
            (_, Some(callback)) => (callback, OriginSource::CallerSupplied),
        };
        // A secret that was stored beside an absolute URL goes to no origin that a caller chooses.
        let gets = |is_overridden: bool| {
            let (needed, stored_beside) = match is_overridden {
                true => (Registration::ExactForEnvironment, None),
                false => (Registration::Exact, tool.web_url.as_deref().filter(|_| bound_url.is_some())),
            };
            let is_trusted = || {
                (origin.is_https() || origin.is_loopback()) && registered.registration(origin, environment) >= needed
            };
            let written = url.origin.clone().or_else(|| ToolUrl::parse(stored_beside?).ok()?.origin);
            written.map_or_else(is_trusted, |written| written == *origin)
        };
        let headers = replaced.and_then(|replaced| replaced.headers.as_ref());
        let secret_query = replaced.and_then(|replaced| replaced.secret_query.as_ref());
        Ok(Self {
            gets_token: callback == Some(origin),
            gets_headers: gets(headers.is_some()),
            gets_secret_query: gets(secret_query.is_some()),
            lacks_callback: callback.is_none() && is_own_app(origin),
            origin: origin.clone(),
            source,
            headers: headers.unwrap_or(&tool.headers),
            secret_query: secret_query.unwrap_or(&tool.secret_query),
            url,
        })
    }

    /// The URL with its placeholders still in it.
    pub fn url_template(&self) -> String {
        format!("{}{}", self.origin, self.url.path_and_query())
    }

    /// The names of the stored secrets that this origin does not get.
    pub fn withheld(&self) -> Vec<String> {
        let headers = self.headers.keys().filter(|_| !self.gets_headers);
        headers.chain(self.secret_query.keys().filter(|_| !self.gets_secret_query)).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::OriginSource::{CallerSupplied, EnvironmentBinding};
    use super::*;
    use crate::definitions::Override;

    const APP: &str = "https://app.shop.test";
    const TUNNEL: &str = "https://ada.tunnel.test";
    const PLAIN: &str = "http://plain.shop.test";
    const STRANGER: &str = "https://stranger.test";
    const VENDOR: &str = "https://vendor.test";

    /// The origin, its source, and whether it gets the token and the secrets; or the reason for going nowhere.
    fn resolve(
        url: &str,
        bound: Option<&str>,
        callback: Option<&str>,
    ) -> Result<(String, OriginSource, bool, bool), &'static str> {
        let mut registered = Origins::default();
        registered.replace(&[APP, PLAIN, "*.tunnel.test"]).unwrap();
        let replaced = Override { web_url: bound.map(|origin| format!("{origin}/x")), ..Override::default() };
        let tool = ToolDefinition {
            web_url: Some(format!("{url}/x")),
            environment_overrides: [("production".to_owned(), replaced)].into(),
            ..ToolDefinition::default()
        };
        let callback = callback.map(|origin| Origin::parse(origin).unwrap());
        Target::resolve(&tool, Some("production"), callback.as_ref(), &registered)
            .map(|target| (target.origin.to_string(), target.source, target.gets_token, target.gets_headers))
            .map_err(|error| error.code_and_reason().1.into())
    }

    #[test]
    fn every_row_of_who_answers() {
        let to = |origin: &str, source, token, secrets| Ok((origin.to_owned(), source, token, secrets));
        for (url, bound, callback, expected) in [
            ("", None, Some(APP), to(APP, CallerSupplied, true, true)),
            ("", None, Some(TUNNEL), to(TUNNEL, CallerSupplied, true, false)),
            ("", None, Some(PLAIN), to(PLAIN, CallerSupplied, true, false)),
            ("", None, None, Err("callback_origin_missing")),
            ("", None, Some(STRANGER), Err("callback_origin_not_allowed")),
            ("", Some(APP), Some(TUNNEL), to(APP, EnvironmentBinding, false, true)),
            ("", Some(APP), Some(STRANGER), to(APP, EnvironmentBinding, false, true)),
            (VENDOR, Some(""), None, Err("callback_origin_missing")),
            (VENDOR, None, Some(APP), to(VENDOR, OriginSource::ToolDefinition, false, true)),
            (VENDOR, None, Some(STRANGER), to(VENDOR, OriginSource::ToolDefinition, false, true)),
            (TUNNEL, None, Some(APP), to(TUNNEL, OriginSource::ToolDefinition, false, true)),
            (APP, None, Some(TUNNEL), to(TUNNEL, CallerSupplied, true, false)),
            (VENDOR, Some(""), Some(APP), to(APP, CallerSupplied, true, false)),
            (PLAIN, None, Some(APP), to(APP, CallerSupplied, true, false)),
            (APP, None, Some(APP), to(APP, CallerSupplied, true, true)),
            (APP, None, Some(STRANGER), Err("callback_origin_not_allowed")),
            (APP, None, None, to(APP, OriginSource::ToolDefinition, false, true)),
        ] {
            assert_eq!(resolve(url, bound, callback), expected, "{url} {bound:?} {callback:?}");
        }
    }
}
