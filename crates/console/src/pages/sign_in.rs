//! Signing in and out.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::http::header::SET_COOKIE;
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;
use toolgate_store::Store;
use toolgate_wire::{Error, Reason};

use crate::context::page;
use crate::{Gateway, session};

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    next: &'a str,
    error: Option<&'a Error>,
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

pub async fn submit(
    State(gateway): State<Arc<dyn Gateway>>,
    headers: HeaderMap,
    fields: axum::Form<Fields>,
) -> Response {
    match start_session(gateway.store(), fields.key.trim(), &headers) {
        Ok(cookie) => ([(SET_COOKIE, cookie)], Redirect::to(fields.destination())).into_response(),
        Err(error) => page(&SignIn { next: fields.destination(), error: Some(&error) }, Some(&error)),
    }
}

fn start_session(store: &Store, secret: &str, headers: &HeaderMap) -> Result<String, Error> {
    let unknown = || Error::new(Reason::Unauthorized, "That key is not valid here. It may have been revoked.");
    let key = store.authenticate(secret).ok_or_else(unknown)?;
    key.require_admin()?;
    session::start(store, &key, headers).ok_or_else(unknown)
}

pub async fn sign_out(headers: HeaderMap) -> impl IntoResponse {
    ([(SET_COOKIE, session::end(&headers))], Redirect::to("/console/sign-in"))
}
