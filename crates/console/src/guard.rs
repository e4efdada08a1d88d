//! What every request passes before it reaches a page.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, HOST, ORIGIN};
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use toolgate_wire::{Error, Reason};

use crate::context::{self, RequestContext};
use crate::form::Form;
use crate::pages::sign_in;
use crate::session::{self, Session};
use crate::show::encoded;
use crate::{Gateway, SignedIn};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("cross-origin-opener-policy", "same-origin"),
    // Under `no-referrer`, browsers would hide the origin of our own forms.
    ("referrer-policy", "same-origin"),
];

/// Covers signing in too, which has no session to take a token from.
pub async fn this_site_only(request: Request, next: Next) -> Response {
    let mut response = if request.method().is_safe() || comes_from_here(request.headers()) {
        next.run(request).await
    } else {
        sign_in::refuse(Error::new(Reason::Forbidden, "That form came from another site, so nothing was done."))
    };
    let headers = response.headers_mut();
    for (name, value) in HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

/// Browsers send `Sec-Fetch-Site` only to HTTPS and loopback, and `Origin` with every form. Other clients send neither.
fn comes_from_here(headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site == "same-origin" || site == "none";
    }
    let Some(origin) = headers.get(ORIGIN) else { return true };
    let host = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
    let mut ours = headers.get(HOST).into_iter().chain(headers.get("x-forwarded-host"));
    host.is_some_and(|(_, host)| ours.any(|ours| ours == host))
}

pub async fn admins_only(State(gateway): State<Arc<dyn Gateway>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let (key, csrf) = match (gateway.authenticate(headers), Session::of(gateway.store(), headers)) {
        (Ok(key), _) => (key, None),
        (Err(_), Some(Session { key, csrf })) => (key, Some(csrf)),
        (Err(refusal), None) => return turn_away(&request, refusal),
    };
    if let Err(refusal) = key.require_admin() {
        return sign_in::refuse(refusal);
    }
    let context = RequestContext { gateway, key, csrf, uri: request.uri().clone() };
    let mut response = match admit(&context, request).await {
        Ok(request) => next.run(request).await,
        Err(refusal) => return context::problem(&context, &refusal),
    };
    match response.extensions_mut().remove::<Error>() {
        Some(error) => context::problem(&context, &error),
        None => response,
    }
}

fn turn_away(request: &Request, refusal: Error) -> Response {
    let headers = request.headers();
    // A proxy's own `Basic` credentials are no attempt at a key.
    let is_bearer =
        headers.get(AUTHORIZATION).is_some_and(|value| value.as_bytes().to_ascii_lowercase().starts_with(b"bearer"));
    if is_bearer || headers.contains_key("x-api-key") {
        sign_in::refuse(refusal)
    } else if request.method().is_safe() {
        let asked = request.uri().path_and_query().map_or("", |asked| asked.as_str());
        Redirect::to(&format!("/console/sign-in?next={}", encoded(asked))).into_response()
    } else {
        sign_in::refuse(Error::new(Reason::Unauthorized, "The session has ended, so nothing was done. Sign in again."))
    }
}

/// Reads the request's fields, and checks that a change made with the cookie comes from one of that session's pages.
async fn admit(context: &RequestContext, request: Request) -> Result<Request, Error> {
    let (form, mut request) = Form::take(request).await?;
    if let Some(expected) = context.csrf.as_ref().filter(|_| !request.method().is_safe()) {
        let in_header = request.headers().get("x-csrf-token").and_then(|value| value.to_str().ok());
        if !session::same(expected, in_header.unwrap_or(form.get("csrf"))) {
            let message =
                "That form belongs to another session, so nothing was done. Reload its page and send it again.";
            return Err(Error::new(Reason::Forbidden, message));
        }
    }
    let extensions = request.extensions_mut();
    extensions.insert(SignedIn(context.key.clone()));
    extensions.insert((context.clone(), form));
    Ok(request)
}
