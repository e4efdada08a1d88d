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

/// The request has a valid key. If it would change anything, that is not a `viewer` key.
pub struct AnyKey(pub Arc<Key>);

/// The request has an admin key.
pub struct Admin(pub Arc<Key>);

/// The request has an admin or a `viewer` key.
pub struct Reader;

/// The key, and the secret that it was presented as.
pub fn authenticate<'a>(store: &Store, headers: &'a HeaderMap) -> Result<(Arc<Key>, &'a str), Error> {
    let bearer = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.trim().split_once(' '));
    let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, secret)| secret);
    let api_key = || headers.get("x-api-key")?.to_str().ok();
    let check = |secret: &'a str| store.authenticate(secret.trim()).map(|key| (key, secret.trim()));
    let Some(first) = bearer.or_else(api_key) else {
        let message = "Send a gateway key, as `Authorization: Bearer KEY` or `x-api-key: KEY`.";
        return Err(Error::new(Reason::Unauthorized, message));
    };
    // Some clients send both headers, with a placeholder in one.
    check(first).or_else(|refusal| api_key().and_then(|secret| check(secret).ok()).ok_or(refusal))
}

/// Whom the request's bytes, and its reply's, count against.
pub(super) fn holder(store: &Store, headers: &HeaderMap) -> Holder {
    authenticate(store, headers).map_or_else(|_| Holder::default(), |(key, _)| (&*key).into())
}

impl FromRequestParts<Shared> for AnyKey {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Shared) -> Result<Self, ApiError> {
        let (key, _) = authenticate(&app.store, &parts.headers)?;
        if !parts.method.is_safe() {
            key.require_runner()?;
        }
        Ok(Self(key))
    }
}

impl FromRequestParts<Shared> for Admin {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Shared) -> Result<Self, ApiError> {
        let (key, _) = authenticate(&app.store, &parts.headers)?;
        key.require_admin()?;
        Ok(Self(key))
    }
}

impl FromRequestParts<Shared> for Reader {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Shared) -> Result<Self, ApiError> {
        authenticate(&app.store, &parts.headers)?.0.require_reader()?;
        Ok(Self)
    }
}
