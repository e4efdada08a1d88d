//! `GET /metrics`, for Prometheus.

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::HeaderMap;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use subtle::ConstantTimeEq;

use crate::config::variable;
use crate::telemetry::Load;
use crate::web::{Admin, ApiError, Shared};

pub async fn metrics(
    State(app): State<Shared>,
    admin: Result<Admin, ApiError>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    if !has_metrics_key(&headers) {
        admin?;
    }
    let text = app.telemetry.report(Load {
        is_ready: app.store.is_ready(),
        runs: app.runs.len(),
        bytes_in_flight: app.engine.limits.bytes_in_flight.saturating_sub(app.in_flight.room()),
        queued_bytes: app.store.queued_bytes(),
        resting: app.engine.resting(),
    });
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}

/// This key opens no other route, so a scraper need not hold an admin's.
fn has_metrics_key(headers: &HeaderMap) -> bool {
    let presented = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    presented
        .zip(variable("TOOLGATE_METRICS_KEY"))
        .is_some_and(|(presented, key)| presented.ct_eq(key.as_bytes()).into())
}
