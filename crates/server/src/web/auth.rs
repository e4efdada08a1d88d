//! Finds the key that a request presents.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use http::request::Parts;
use toolgate_model::Key;
use toolgate_store::Store;
use toolgate_wire::{Error, Reason};

use super::in_flight::Holder;
use super::{ApiError, Shared};

/// The request has a valid key, of any role.
pub struct AnyKey(pub Arc<Key>);

/// The request has an admin key.
pub struct Admin;

/// The key, and the secret that it was presented as.
pub fn authenticate<'a>(store: &Store, headers: &'a HeaderMap) -> Result<(Arc<Key>, &'a str), Error> {
    let bearer = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.trim().split_once(' '));
    let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, secret)| secret);
    let api_key = || headers.get("x-api-key")?.to_str().ok();
    // Some clients send both headers, with a placeholder in one.
    let known = |secret: &'a str| Some((store.authenticate(secret.trim())?, secret.trim()));
    bearer.and_then(known).or_else(|| api_key().and_then(known)).ok_or_else(|| {
        let message = match bearer.or_else(api_key) {
            Some(_) => {
                "The key is not valid here: it is mistyped, revoked or another gateway's. An admin makes one with \
                 `toolgate keys create`, and starting the gateway with TOOLGATE_ADMIN_KEY replaces a lost admin key."
            }
            None => "Send a gateway key, as `Authorization: Bearer KEY` or `x-api-key: KEY`.",
        };
        Error::new(Reason::Unauthorized, message)
    })
}

/// Whom the request's bytes, and its reply's, count against.
pub(super) fn holder(store: &Store, headers: &HeaderMap) -> Holder {
    authenticate(store, headers).map_or_else(|_| Holder::default(), |(key, _)| (&*key).into())
}

impl FromRequestParts<Shared> for AnyKey {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Shared) -> Result<Self, ApiError> {
        Ok(Self(authenticate(&app.store, &parts.headers)?.0))
    }
}

impl FromRequestParts<Shared> for Admin {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Shared) -> Result<Self, ApiError> {
        authenticate(&app.store, &parts.headers)?.0.require_admin()?;
        Ok(Self)
    }
}
