//! A signed-in request, and the ways to answer one.

use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::http::{StatusCode, Uri};
use axum::response::{Html, IntoResponse, Redirect, Response};
use toolgate_model::Key;
use toolgate_model::definitions::Definitions;
use toolgate_store::Editor;
use toolgate_wire::{Error, Reason};

use crate::Gateway;
use crate::form::Form;

/// What the guard hands to a page: who asks, and the fields of their query or form.
pub type Asked = Extension<(RequestContext, Form)>;
pub type PageResult = Result<Response, Problem>;

#[derive(Clone)]
pub struct RequestContext {
    pub gateway: Arc<dyn Gateway>,
    pub key: Arc<Key>,
    /// The audit list names `key` for whatever is changed through this.
    pub editor: Editor,
    /// None when the key came in a header.
    pub csrf: Option<String>,
    pub uri: Uri,
    /// How many things runs wait for, as the navigation shows it.
    pub waiting: String,
}

impl RequestContext {
    pub fn store(&self) -> &Editor {
        &self.editor
    }

    pub fn definitions(&self) -> Arc<Definitions> {
        self.store().definitions()
    }

    pub fn environments(&self) -> Vec<String> {
        self.definitions().environments.iter().cloned().collect()
    }

    pub fn flow_names(&self) -> Vec<String> {
        self.definitions().flows.keys().cloned().collect()
    }

    pub fn model_ids(&self) -> Vec<String> {
        self.gateway.catalog().models().map(|model| model.id.clone()).collect()
    }

    /// Every name that a request could give as its model.
    pub fn model_names(&self) -> Vec<String> {
        self.gateway.catalog().aliases().map(|(alias, _)| alias.to_owned()).chain(self.model_ids()).collect()
    }

    /// A revoked key is known only by its id.
    pub fn key_name(&self, id: &str) -> String {
        self.store().key(id).map_or_else(|| id.to_owned(), |key| key.grant.name.clone())
    }

    /// Whether [`done`] led here with this word.
    pub fn follows(&self, word: &str) -> bool {
        self.uri.query().is_some_and(|query| query.rsplit('&').next() == Some(word))
    }
}

/// An error that ends a request. The guard, which knows the context, turns it into a page.
pub struct Problem(Error);

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        Extension(self.0).into_response()
    }
}

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage<'a> {
    context: &'a RequestContext,
    error: &'a Error,
}

pub fn problem(context: &RequestContext, error: &Error) -> Response {
    page(&ProblemPage { context, error }, Some(error))
}

pub async fn not_found() -> Problem {
    Error::new(Reason::NotFound, "The console has no such page.").into()
}

/// A page, under the status of the error that it reports.
pub fn page(template: &impl Template, error: Option<&Error>) -> Response {
    let status = error.and_then(|error| StatusCode::from_u16(error.code).ok()).unwrap_or_default();
    match template.render() {
        Ok(html) => (status, Html(html)).into_response(),
        Err(cause) => {
            (StatusCode::INTERNAL_SERVER_ERROR, format!("The page could not be drawn: {cause}")).into_response()
        }
    }
}

/// Redirects after a form has been carried out, so that reloading cannot repeat it. `word` chooses the notice.
pub fn done(path: &str, word: &str) -> Response {
    let separator = if path.contains('?') { '&' } else { '?' };
    Redirect::to(&format!("/console/{path}{separator}{word}")).into_response()
}
