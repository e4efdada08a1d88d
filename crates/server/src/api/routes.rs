//! A table of routes, which yields both the router and its OpenAPI description, so that neither can miss a route.
//!
//! A handler's signature tells who may call it, what it reads and what it answers. One that takes the raw request is
//! followed by a call that says the rest.

use axum::Router;
use axum::handler::Handler;
use axum::routing::{MethodFilter, on};
use schemars::JsonSchema;
use serde_json::Value;

use super::openapi::{Description, Signature};
use crate::web::Shared;

pub struct Routes {
    router: Router<Shared>,
    /// Starting the gateway does not need it, and it would add megabytes to an idle one.
    description: Option<Description>,
}

macro_rules! methods {
    ($($method:ident $filter:ident),*) => {$(
        pub fn $method<H, T>(mut self, path: &str, handler: H, summary: &str) -> Self
        where
            H: Handler<T, Shared> + Signature<T>,
            T: 'static,
        {
            self.router = self.router.route(path, on(MethodFilter::$filter, handler));
            self.mentions(stringify!($method), path, std::any::type_name::<H>(), summary).describe(H::describe)
        }
    )*};
}

impl Routes {
    pub fn router(table: fn(Self) -> Self) -> Router<Shared> {
        table(Self { router: Router::new(), description: None }).router
    }

    pub fn description(table: fn(Self) -> Self) -> Value {
        let described = table(Self { router: Router::new(), description: Some(Description::default()) });
        described.description.map(Description::finish).unwrap_or_default()
    }

    methods!(get GET, post POST, put PUT, delete DELETE);

    /// The last route starts a run: it reads a `B`, and answers with an `R` or a stream.
    pub fn runs<B: JsonSchema, R: JsonSchema>(self) -> Self {
        self.describe(Description::run::<B, R>)
    }

    /// The last route answers with the events of a run whose reply is an `R`.
    pub fn streams<R: JsonSchema>(self) -> Self {
        self.describe(Description::events::<R>)
    }

    /// The last route honours the callback headers.
    pub fn calls_back(self) -> Self {
        self.describe(Description::callback_headers)
    }

    /// The last route speaks somebody else's protocol, which is described at `url`.
    pub fn speaks(self, protocol: &str, url: &str) -> Self {
        self.describe(|description| description.foreign(protocol, url))
    }

    /// Describes a route that is mounted elsewhere, because it fails in its own protocol's shape.
    pub fn mentions(self, method: &'static str, path: &str, name: &str, summary: &str) -> Self {
        self.describe(|description| description.begin(method, path, name, summary))
    }

    fn describe(mut self, add: impl FnOnce(&mut Description)) -> Self {
        if let Some(description) = &mut self.description {
            add(description);
        }
        self
    }
}
