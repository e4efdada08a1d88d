//! Typed parts of a request, which fail in the API's own shape.

use axum::extract::{FromRequest, FromRequestParts, Request};
use http::request::Parts;
use serde::de::DeserializeOwned;
use toolgate_wire::{Error, Reason, json};

use super::auth::holder;
use super::{ApiError, Shared, payload};

pub struct Body<T>(pub T);
/// For a route whose fields are all optional, so that it takes no body too.
pub struct OptionalBody<T>(pub T);
pub struct Path<T>(pub T);
pub struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Shared> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &Shared) -> Result<Self, ApiError> {
        let (head, body) = request.into_parts();
        let (bytes, _share) = payload::read(app, holder(&app.store, &head.headers), &head.headers, body).await?;
        // A definition keeps slices of its body for good, and must not pin the connection's whole buffer with them.
        Ok(Self(json::parse_request(bytes.to_vec().into(), app.engine.limits.json_nesting)?))
    }
}

impl<T: DeserializeOwned + Default> FromRequest<Shared> for OptionalBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &Shared) -> Result<Self, ApiError> {
        let (head, body) = request.into_parts();
        let (bytes, _share) = payload::read(app, holder(&app.store, &head.headers), &head.headers, body).await?;
        Ok(Self(if bytes.is_empty() {
            T::default()
        } else {
            json::parse_request(bytes, app.engine.limits.json_nesting)?
        }))
    }
}

impl<T: DeserializeOwned + Send> FromRequestParts<Shared> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Shared) -> Result<Self, ApiError> {
        let path = axum::extract::Path::from_request_parts(parts, app).await;
        Ok(Self(path.map_err(|cause| Error::new(Reason::NotFound, cause.body_text()))?.0))
    }
}

impl<T: DeserializeOwned> FromRequestParts<Shared> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &Shared) -> Result<Self, ApiError> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        Ok(Self(query.map_err(|cause| Error::new(Reason::InvalidQuery, cause.body_text()))?.0))
    }
}
