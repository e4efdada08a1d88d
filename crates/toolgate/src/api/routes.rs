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

#[derive(Default)]
pub struct Routes {
    router: Router<Shared>,
    description: Description,
}

macro_rules! methods {
    ($($method:ident $filter:ident),*) => {$(
        pub fn $method<H, T>(mut self, path: &str, handler: H, summary: &str) -> Self
        where
            H: Handler<T, Shared> + Signature<T>,
            T: 'static,
        {
            self.description.begin(stringify!($method), path, std::any::type_name::<H>(), summary);
            H::describe(&mut self.description);
            self.router = self.router.route(path, on(MethodFilter::$filter, handler));
            self
        }
    )*};
}

impl Routes {
    methods!(get GET, post POST, put PUT, delete DELETE);

    /// The last route starts a run: it reads a `B`, and answers with an `R` or a stream.
    pub fn runs<B: JsonSchema, R: JsonSchema>(mut self) -> Self {
        self.description.run::<B, R>();
        self
    }

    /// The last route honours the callback headers.
    pub fn calls_back(mut self) -> Self {
        self.description.callback_headers();
        self
    }

    /// The last route speaks somebody else's protocol, which is described at `url`.
    pub fn speaks(mut self, protocol: &str, url: &str) -> Self {
        self.description.foreign(protocol, url);
        self
    }

    /// Describes a route that is mounted elsewhere, because it fails in its own protocol's shape.
    pub fn mentions(mut self, method: &'static str, path: &str, name: &str, summary: &str) -> Self {
        self.description.begin(method, path, name, summary);
        self
    }

    pub fn finish(self) -> (Router<Shared>, Value) {
        (self.router, self.description.finish())
    }
}
