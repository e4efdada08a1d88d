//! Signing in and out.

use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;
use toolgate_store::Store;
use toolgate_wire::{Error, Reason};

use super::tool_form;
use crate::Gateway;
use crate::context::{Asked, PageResult, page};
use crate::form::Form;
use crate::session::{self, Session};
use crate::show::encoded;

/// Any form may carry a key in this field, and then signs in as it is carried out.
pub const KEY_FIELD: &str = "signInKey";

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    next: &'a str,
    error: Option<&'a Error>,
}

/// A form that arrived without a session. It is sent again, to the same place, with a key.
#[derive(Template)]
#[template(path = "held_form.html")]
struct HeldForm<'a> {
    action: &'a str,
    form: &'a Form,
    error: &'a Error,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    key: String,
    next: String,
}

impl Fields {
    /// A path that starts like this cannot name another host.
    fn destination(&self) -> &str {
        let rest = self.next.strip_prefix("/console").filter(|rest| rest.starts_with(['/', '?']));
        if rest.is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_graphic())) { &self.next } else { "/console" }
    }
}

pub async fn show(Query(fields): Query<Fields>) -> Response {
    page(&SignIn { next: fields.destination(), error: None }, None)
}

pub fn refuse(error: Error) -> Response {
    page(&SignIn { next: "/console", error: Some(&error) }, Some(&error))
}

/// Leads to the sign-in page, and from there back to `asked`.
pub fn redirect(asked: &Uri) -> Response {
    let asked = asked.path_and_query().map_or("", |asked| asked.as_str());
    Redirect::to(&format!("/console/sign-in?next={}", encoded(asked))).into_response()
}

/// Asks for a key, and keeps what was typed in the form that was sent to `uri`.
pub fn hold(uri: &Uri, form: &Form, error: &Error) -> Response {
    match uri.path() {
        "/console/sign-out" => refuse(error.clone()),
        action => page(&HeldForm { action, form, error }, Some(error)),
    }
}

pub async fn submit(
    State(gateway): State<Arc<dyn Gateway>>,
    headers: HeaderMap,
    fields: axum::Form<Fields>,
) -> Response {
    match start_session(gateway.store(), &fields.key, &headers) {
        Ok((_, cookie)) => ([(SET_COOKIE, cookie)], Redirect::to(fields.destination())).into_response(),
        Err(error) => page(&SignIn { next: fields.destination(), error: Some(&error) }, Some(&error)),
    }
}

/// The session, and its `Set-Cookie`.
pub fn start_session(store: &Store, secret: &str, headers: &HeaderMap) -> Result<(Session, String), Error> {
    let unknown = || Error::new(Reason::Unauthorized, "That key is not valid here. It may have been revoked.");
    let key = store.authenticate(secret.trim())?;
    key.require_reader()?;
    session::start(store, &key, headers).ok_or_else(unknown)
}

/// A copy of the cookie stops working too.
pub async fn sign_out(Extension((context, _)): Asked, headers: HeaderMap) -> PageResult {
    let store = context.store();
    if let Some(session) = Session::of(store, &headers) {
        store.sign_out(&session.key.id, session.expiry).await?;
    }
    Ok(([(SET_COOKIE, session::end(&headers))], Redirect::to("/console/sign-in")).into_response())
}
