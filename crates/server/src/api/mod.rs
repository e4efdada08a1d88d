//! The native API, under `/api/v1`.

mod budgets;
mod console;
mod definitions;
mod environments;
pub mod flow_runs;
pub mod flows;
mod generate;
mod health;
mod keys;
mod metrics;
mod models;
pub mod native;
mod openapi;
mod origins;
mod processors;
mod routes;
pub mod run_view;
pub mod runs;
pub mod tools;
mod transcripts;
pub mod tunnels;
pub mod waiting;

use axum::Router;
use http::{Method, Uri};
use schemars::JsonSchema;
use serde::Serialize;
use toolgate_wire::{Error, Reason};

use self::flow_runs::FlowRunBody;
use self::generate::GenerateBody;
use self::native::{FlowReply, GenerateReply};
use self::routes::Routes;
use crate::mcp;
use crate::web::{ApiError, Shared};

const OPENAI: &str = "https://platform.openai.com/docs/api-reference";
const ANTHROPIC: &str = "https://platform.claude.com/docs/en/api";

pub fn router(app: Shared) -> Router {
    let routes = Routes::router(table).merge(console::router(&app));
    let routes = routes.route("/api/v1/tools/discover", tools::named_discover());
    let routes = routes.route("/metrics", axum::routing::get(metrics::metrics)).merge(crate::compat::routes());
    routes.fallback(no_route).method_not_allowed_fallback(no_method).with_state(app)
}

#[rustfmt::skip]
fn table(routes: Routes) -> Routes {
    routes
        .get("/healthz", health::live, "Whether the process is alive")
        .get("/readyz", health::ready, "Whether it can take runs")
        .get("/api/v1/openapi.json", openapi::document, "This description")
        .post("/api/mcp", mcp::serve, "The MCP server").speaks("MCP", "https://modelcontextprotocol.io/specification")
        .post("/api/mcp/tools", mcp::stored_tools::serve, "The stored tools as an MCP server").speaks("MCP", "https://modelcontextprotocol.io/specification")

        .post("/api/v1/generate", generate::generate, "Continue a conversation").runs::<GenerateBody, GenerateReply>()
        .get("/api/v1/models", models::list, "List the models that the key can use")
        .get("/api/v1/processors", processors::list, "List the processors that convert files")

        .get("/api/v1/tools", tools::list, "List or search the stored tools")
        .post("/api/v1/tools", tools::create, "Create a tool")
        .post("/api/v1/tools/discover", tools::discover, "List an MCP server's tools, or import them").calls_back()
        .get("/api/v1/tools/{name}", tools::get, "Read a tool")
        .put("/api/v1/tools/{name}", tools::put, "Create or replace a tool")
        .delete("/api/v1/tools/{name}", tools::delete, "Delete a tool")

        .get("/api/v1/flows", flows::list, "List the flows")
        .get("/api/v1/flows/{name}", flows::get, "Read a flow's newest version")
        .put("/api/v1/flows/{name}", flows::put, "Save a flow, as a new version if it changed")
        .delete("/api/v1/flows/{name}", flows::delete, "Delete a flow")
        .post("/api/v1/flows/{name}/runs", flow_runs::run, "Run a flow").runs::<FlowRunBody, FlowReply>()
        .get("/api/v1/flows/{name}/parameters", flow_runs::parameters, "List a flow's parameters")
        .get("/api/v1/flows/{name}/versions", flows::versions, "List a flow's versions")
        .get("/api/v1/flows/{name}/versions/{version}", flows::version, "Read one version")
        .post("/api/v1/flows/{name}/versions/{version}/environments", flows::pin, "Pin a version in an environment")
        .delete("/api/v1/flows/{name}/environments/{environment}", flows::unpin, "Remove a pin")
        .post("/api/v1/flows/{name}/promote", flows::promote, "Pin one environment's version in another")
        .post("/api/v1/flows/{name}/rollback", flows::roll_back, "Go back to the previous pin")

        .get("/api/v1/definitions", definitions::export, "Read all definitions as one document")
        .post("/api/v1/definitions", definitions::apply, "Store a document of definitions, all or none")

        .get("/api/v1/environments", environments::list, "List the environments")
        .post("/api/v1/environments", environments::add, "Add an environment")
        .delete("/api/v1/environments/{name}", environments::delete, "Delete an environment")

        .get("/api/v1/settings/callback-origins", origins::list, "List the registered origins")
        .put("/api/v1/settings/callback-origins", origins::replace, "Replace the registered origins")
        .post("/api/v1/settings/callback-origins", origins::add, "Register one origin")
        .delete("/api/v1/settings/callback-origins", origins::remove, "Remove one origin")

        .get("/api/v1/tunnels", tunnels::list, "List the open tunnels")
        .put("/api/v1/tunnels/{name}", tunnels::hold, "For `toolgate listen`: take or keep a tunnel's name")
        .delete("/api/v1/tunnels/{name}", tunnels::release, "For `toolgate listen`: give the name back")
        .post("/api/v1/tunnels/{name}/polls", tunnels::poll, "For `toolgate listen`: wait for calls")
        .post("/api/v1/tunnels/{name}/parts", tunnels::respond, "For `toolgate listen`: send part of a response")

        .get("/api/v1/keys", keys::list, "List the keys")
        .post("/api/v1/keys", keys::create, "Create a key")
        .delete("/api/v1/keys/{id}", keys::revoke, "Revoke a key")
        .post("/api/v1/keys/{id}/rotate", keys::rotate, "Give a key a new secret")
        .get("/api/v1/keys/{id}/budget", budgets::of_key, "Read a key's budget and its use")
        .get("/api/v1/audit", keys::audit, "List who changed or decided what, newest first")

        .get("/api/v1/customers/budgets", budgets::list, "List the customers' budgets")
        .get("/api/v1/customers/{id}/budget", budgets::get, "Read a customer's budget and its use")
        .put("/api/v1/customers/{id}/budget", budgets::put, "Set a customer's budget")
        .delete("/api/v1/customers/{id}/budget", budgets::delete, "Remove a customer's budget")

        .get("/api/v1/runs", runs::list, "List runs, newest first")
        .delete("/api/v1/runs", runs::delete_of_customer, "Delete a customer's runs")
        .get("/api/v1/runs/{id}", runs::get, "Read a run")
        .delete("/api/v1/runs/{id}", runs::delete, "Delete a run")
        .get("/api/v1/runs/{id}/transcript", transcripts::transcript, "Read all that a run's model had and said")
        .get("/api/v1/runs/{id}/responses/{n}/request", transcripts::request, "Read a request to a provider")
        .post("/api/v1/runs/{id}/replay", transcripts::replay, "Ask a run's turns again, and call no tool")
        .get("/api/v1/runs/{id}/events", waiting::events, "Follow a run's events").streams::<FlowReply>()
        .post("/api/v1/runs/{id}/cancel", waiting::cancel, "Cancel a run")
        .post("/api/v1/runs/{id}/calls/{callId}/decision", waiting::decide, "Approve or deny a call").calls_back()
        .post("/api/v1/runs/{id}/calls/{callId}/result", waiting::deliver, "Deliver an async tool's result").calls_back()
        .post("/api/v1/runs/{id}/resume", waiting::resume, "Hand over a run's callback token again").calls_back()
        .get("/api/v1/usage", runs::usage, "Sum tokens and cost")

        .mentions("post", "/v1/chat/completions", "compat::chat", "Chat Completions").speaks("OpenAI", OPENAI)
        .mentions("post", "/v1/responses", "compat::responses", "Responses").speaks("OpenAI", OPENAI)
        .mentions("get", "/v1/responses/{id}", "compat::response", "Read or resume one").speaks("OpenAI", OPENAI)
        .mentions("delete", "/v1/responses/{id}", "compat::forget", "Forget one").speaks("OpenAI", OPENAI)
        .mentions("post", "/v1/responses/{id}/cancel", "compat::cancel", "Cancel one").speaks("OpenAI", OPENAI)
        .mentions("get", "/v1/responses/{id}/input_items", "compat::items", "List its input").speaks("OpenAI", OPENAI)
        .mentions("post", "/v1/embeddings", "compat::embeddings", "Embeddings").speaks("OpenAI", OPENAI)
        .mentions("get", "/v1/models", "compat::models", "List models, aliases and flows").speaks("OpenAI", OPENAI)
        .mentions("get", "/v1/models/{id}", "compat::model", "Read one of them").speaks("OpenAI", OPENAI)
        .mentions("post", "/v1/messages", "compat::messages", "Messages").speaks("Anthropic", ANTHROPIC)
        .mentions("post", "/v1/messages/count_tokens", "compat::count", "Count tokens").speaks("Anthropic", ANTHROPIC)
}

async fn no_route(uri: Uri) -> ApiError {
    let way_out = "/api/v1/openapi.json lists the routes. For an OpenAI client, the base URL ends with /v1";
    Error::new(Reason::NotFound, format!("There is no route {}. {way_out}.", uri.path())).into()
}

async fn no_method(method: Method, uri: Uri) -> ApiError {
    Error::new(
        Reason::MethodNotAllowed,
        format!("{} does not take {method}. The header `Allow` says what it takes.", uri.path()),
    )
    .into()
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}List")]
pub struct List<T> {
    data: Vec<T>,
}

impl<T> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self { data: items.into_iter().collect() }
    }
}

/// The answer to a change that leaves nothing to show.
#[derive(Serialize, JsonSchema)]
pub struct Done {
    success: bool,
}

const DONE: axum::Json<Done> = axum::Json(Done { success: true });
