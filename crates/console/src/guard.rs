//! What every request passes before it reaches a page.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, HOST, ORIGIN, SET_COOKIE};
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use toolgate_model::Key;
use toolgate_store::Store;
use toolgate_wire::{Error, Reason};

use crate::context::{self, RequestContext};
use crate::form::Form;
use crate::pages::{sign_in, waiting};
use crate::session::{self, Session};
use crate::{Gateway, SignedIn};

const MAX_FORM_BYTES: usize = 8 << 20;
/// Anyone can send this much, as they can to the sign-in page.
const MAX_SIGNED_OUT_FORM_BYTES: usize = 2 << 20;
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

/// Lets in admins, and viewers as long as they only read.
pub async fn signed_in_only(State(gateway): State<Arc<dyn Gateway>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let visitor = match (gateway.authenticate(headers), Session::of(gateway.store(), headers)) {
        (Ok(key), _) => Some((key, None)),
        (Err(_), Some(Session { key, csrf, .. })) => Some((key, Some(csrf))),
        (Err(refusal), None) if presents_a_key(headers) => return sign_in::refuse(refusal),
        (Err(_), None) if request.method().is_safe() => return sign_in::redirect(request.uri()),
        (Err(_), None) => None,
    };
    let max_bytes = if visitor.is_some() { MAX_FORM_BYTES } else { MAX_SIGNED_OUT_FORM_BYTES };
    let (mut form, mut request) = match Form::take(request, max_bytes).await {
        Ok(taken) => taken,
        Err(refusal) => return sign_in::refuse(refusal),
    };
    let Admitted { key, csrf, new_cookie } = match admit(gateway.store(), visitor, &mut form, &request) {
        Ok(admitted) => admitted,
        Err(refusal) => return sign_in::hold(request.uri(), &form, &refusal),
    };
    if let Err(refusal) = key.require_reader() {
        return sign_in::refuse(refusal);
    }

    let editor = gateway.store().editor(key.clone());
    let waiting = waiting::count(gateway.store()).await;
    let context = RequestContext { gateway, key, editor, csrf, uri: request.uri().clone(), waiting };
    if !request.method().is_safe()
        && request.uri().path() != "/console/sign-out"
        && let Err(refusal) = context.key.require_runner()
    {
        return context::problem(&context, &refusal);
    }
    request.extensions_mut().insert(SignedIn(context.key.clone()));
    request.extensions_mut().insert((context.clone(), form));
    let mut response = next.run(request).await;
    if let Some(error) = response.extensions_mut().remove::<Error>() {
        response = context::problem(&context, &error);
    }
    (new_cookie.map(|cookie| [(SET_COOKIE, cookie)]), response).into_response()
}

/// A proxy's own `Basic` credentials do not count.
fn presents_a_key(headers: &HeaderMap) -> bool {
    let is_bearer = |value: &HeaderValue| value.as_bytes().to_ascii_lowercase().starts_with(b"bearer");
    headers.get(AUTHORIZATION).is_some_and(is_bearer) || headers.contains_key("x-api-key")
}

struct Admitted {
    key: Arc<Key>,
    csrf: Option<String>,
    /// Set if this request also signed in.
    new_cookie: Option<String>,
}

/// A change needs a key in a header, the cookie with its session's token, or a key in the form itself.
fn admit(
    store: &Store,
    visitor: Option<(Arc<Key>, Option<String>)>,
    form: &mut Form,
    request: &Request,
) -> Result<Admitted, Error> {
    let (headers, is_change) = (request.headers(), !request.method().is_safe());
    if let Some(secret) = form.remove(sign_in::KEY_FIELD).filter(|_| is_change) {
        let (Session { key, csrf, .. }, cookie) = sign_in::start_session(store, &secret, headers)?;
        return Ok(Admitted { key, csrf: Some(csrf), new_cookie: Some(cookie) });
    }
    let ended = || Error::new(Reason::Unauthorized, "Your session has ended, so nothing was done yet.");
    let (key, csrf) = visitor.ok_or_else(ended)?;
    let token = headers.get("x-csrf-token").and_then(|value| value.to_str().ok()).unwrap_or(form.get("csrf"));
    if is_change && csrf.as_ref().is_some_and(|expected| !session::same(expected, token)) {
        return Err(Error::new(Reason::Forbidden, "That form belongs to another session, so nothing was done yet."));
    }
    Ok(Admitted { key, csrf, new_cookie: None })
}
