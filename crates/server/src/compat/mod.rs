//! The routes that OpenAI's and Anthropic's clients know, over the same loop as the native API.

mod conversation;
mod history;
mod models;
mod operations;
mod reply;
mod responses;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::{MethodFilter, MethodRouter, any, get, on};
use http::header::UPGRADE;
use http::{HeaderMap, Method, StatusCode, Uri};
use toolgate_wire::dialect::downstream::{ChatClient, Client, MessagesClient, ResponsesClient};
use toolgate_wire::{Error, Reason};

use self::conversation::answer;
use self::reply::DialectReply;
use crate::web::{Downstream, Incoming, Shared, discard};

const GET: MethodFilter = MethodFilter::GET;
const POST: MethodFilter = MethodFilter::POST;
const DELETE: MethodFilter = MethodFilter::DELETE;

pub fn routes() -> Router<Shared> {
    let shared = [
        ("chat/completions", route::<ChatClient, _>(POST, answer::<ChatClient>)),
        ("responses", route::<ResponsesClient, _>(POST, responses::create)),
        // Without this it would be taken for a response's id.
        ("responses/compact", on(POST, no_route)),
        ("responses/{id}", route::<ResponsesClient, _>(GET, responses::retrieve)),
        ("responses/{id}", route::<ResponsesClient, _>(DELETE, responses::delete)),
        ("responses/{id}/cancel", route::<ResponsesClient, _>(POST, responses::cancel)),
        ("responses/{id}/input_items", route::<ResponsesClient, _>(GET, responses::input_items)),
        ("messages", route::<MessagesClient, _>(POST, answer::<MessagesClient>)),
        ("messages/count_tokens", route::<MessagesClient, _>(POST, operations::count_tokens)),
        ("embeddings", route::<ChatClient, _>(POST, operations::embeddings)),
        ("models/{*id}", get(models::get)),
    ];
    // `/api/v1/models` is the catalog itself.
    let router = Router::new().route("/v1/models", get(models::list));
    let router = shared.into_iter().fold(router, |router, (path, methods)| {
        router.route(&format!("/v1/{path}"), methods.clone()).route(&format!("/api/v1/{path}"), methods)
    });
    router.method_not_allowed_fallback(no_method).route("/v1/{*rest}", any(no_route))
}

/// A route that fails in the shape of `C`, however early.
fn route<C: Client, F>(method: MethodFilter, handler: fn(Incoming) -> F) -> MethodRouter<Shared>
where
    F: Future<Output = Result<Response, Error>> + Send + 'static,
{
    let serve = async move |State(app): State<Shared>, request: Request| {
        let answered = async { handler(Incoming::receive(app, request).await?).await };
        let mut response = answered.await.unwrap_or_else(|refusal| DialectReply::<C>::refuse(&refusal));
        use_dialect_status(&mut response);
        if let Some((name, id)) = C::ID_HEADER.zip(response.headers().get("x-request-id")) {
            let id = id.clone();
            response.headers_mut().insert(name, id);
        }
        response
    };
    on(method, serve)
}

/// These dialects have no 422. Their clients repeat a request that gets it, or miss what it says.
fn use_dialect_status(response: &mut Response) {
    if response.status() == StatusCode::UNPROCESSABLE_ENTITY {
        *response.status_mut() = StatusCode::BAD_REQUEST;
    }
}

/// For a route that does not itself tell which dialect its caller speaks.
fn refuse(headers: &HeaderMap, uri: &Uri, refusal: &Error) -> Response {
    if headers.contains_key("anthropic-version") || uri.path().contains("/v1/messages") {
        DialectReply::<MessagesClient>::refuse(refusal)
    } else {
        DialectReply::<ChatClient>::refuse(refusal)
    }
}

async fn no_route(headers: HeaderMap, uri: Uri, body: Body) -> Response {
    discard(body);
    let hint = if uri.path().starts_with("/v1/v1/") {
        " This client adds `/v1` itself: take it off the base URL."
    } else {
        ""
    };
    refuse(&headers, &uri, &Error::new(Reason::NotFound, format!("There is no route {}.{hint}", uri.path())))
}

async fn no_method(method: Method, headers: HeaderMap, uri: Uri, body: Body) -> Response {
    discard(body);
    // Codex tries a WebSocket first, and only this status makes it turn to HTTP at once.
    if headers.get(UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        let message = "This gateway does not serve WebSockets. Send the request as a POST.";
        return refuse(&headers, &uri, &Error::new(Reason::UpgradeRequired, message));
    }
    refuse(&headers, &uri, &Error::new(Reason::MethodNotAllowed, format!("{} does not take {method}.", uri.path())))
}
