//! The server's tools. Each hands its work to the API's own handler.

use std::sync::LazyLock;

use axum::extract::State;
use futures_util::FutureExt;
use serde_json::Value;
use toolgate_engine::ReplyWhen;
use toolgate_model::Key;
use toolgate_model::definitions::{FlowDefinition, ToolDefinition};
use toolgate_store::RunFilter;

use super::arguments::{Named, NewPin, Nothing, RunFlow, Verdict, WhichFlow, WhichPin, WhichRun};
use super::tool::{Tool, ToolAnswer, refusal, too_deep};
use crate::api::flows::InEnvironment;
use crate::api::native::{FlowReply, Native};
use crate::api::run_view::RunReply;
use crate::api::runs::WaitFor;
use crate::api::waiting::{self, DecisionBody};
use crate::api::{flows, runs, tools};
use crate::web::{Admin, AnyKey, ApiResult, Body, Incoming, Path, Query, Reader};

pub static TOOLS: LazyLock<Vec<Tool>> =
    LazyLock::new(|| for_runs().into_iter().chain(for_waiting_runs()).chain(for_tools()).chain(for_flows()).collect());

fn for_runs() -> [Tool; 3] {
    [
        Tool::new(
            "get_run",
            "Read a run's whole record: its status, input, output, usage, warnings and `callbackOrigin`, each request \
             to a provider, and each tool call with its `targetUrl`, `originSource` and result or failure.",
            |call, WhichRun { run_id }| {
                runs::get(State(call.app), AnyKey(call.caller.key), Path(run_id), Query(Default::default()))
            },
        )
        .read_only()
        .for_keys(|_| Ok(())),
        Tool::new(
            "list_runs",
            "List runs, newest first. A run must pass every filter. Pass `nextCursor` as `cursor` for the next page.",
            |call, filter: RunFilter| runs::list(State(call.app), AnyKey(call.caller.key), Query(filter)),
        )
        .read_only()
        .for_keys(|_| Ok(())),
        Tool::answering::<RunFlow, FlowReply>(
            "run_flow",
            "Run a flow to its end and return the run's record. It spends tokens, and its tools may have side \
             effects. If a tool needs approval, set `background` and then use `follow_run`.",
            |call, arguments| run_flow(call, arguments).boxed(),
        )
        .for_keys(Key::require_runner),
    ]
}

/// Common clients give up on a call after a minute.
const FOLLOW_SECONDS: f64 = 50.0;

fn for_waiting_runs() -> [Tool; 4] {
    [
        Tool::new(
            "follow_run",
            "Wait until a run ends or needs something, and return its record. `waitingFor` lists what it needs. If it \
             is still `Pending` after 50 seconds, call this again.",
            |call, WhichRun { run_id }| {
                let wait = WaitFor { wait: Some(FOLLOW_SECONDS) };
                runs::get(State(call.app), AnyKey(call.caller.key), Path(run_id), Query(wait))
            },
        )
        .read_only()
        .for_keys(|_| Ok(())),
        Tool::new(
            "approve_call",
            "Let a call in a run's `waitingFor` go ahead. The approval is a person's to give: show them the call's \
             arguments and target, and use this only once they agree.",
            |call, verdict| decide(call, verdict, true),
        )
        .for_keys(Key::require_runner),
        Tool::new(
            "deny_call",
            "Refuse a call in a run's `waitingFor`. The run goes on without it.",
            |call, verdict| decide(call, verdict, false),
        )
        .for_keys(Key::require_runner),
        Tool::new("cancel_run", "End a run. Calls that were placed finish.", |call, WhichRun { run_id }| {
            waiting::cancel(State(call.app), AnyKey(call.caller.key), Path(run_id))
        })
        .for_keys(Key::require_runner),
    ]
}

async fn decide(
    call: Incoming,
    Verdict { run_id, call_id, message, by }: Verdict,
    approve: bool,
) -> ApiResult<RunReply> {
    let (which, decision) = (Path((run_id, call_id)), Body(DecisionBody { approve, message, by }));
    waiting::decide(State(call.app), AnyKey(call.caller.key), which, call.head.headers, decision).await
}

fn for_tools() -> [Tool; 4] {
    [
        Tool::new("list_tools", "List or search the stored tools. Secrets read as null.", |call, query| {
            tools::list(State(call.app), Reader, Query(query))
        })
        .read_only(),
        Tool::new("get_tool", "Read a stored tool. Secrets read as null.", |call, Named { name }| {
            tools::get(State(call.app), Reader, Path(name))
        })
        .read_only(),
        Tool::new(
            "save_tool",
            "Create a stored tool, or replace the whole of one. It needs `name`, and `webUrl` or `flow`. A secret \
             given as null keeps its stored value.",
            |call, tool: ToolDefinition| {
                tools::put(State(call.app), Admin(call.caller.key), Path(tool.name.clone()), Body(tool))
            },
        ),
        Tool::new("delete_tool", "Delete a stored tool, unless a flow uses it.", |call, Named { name }| {
            tools::delete(State(call.app), Admin(call.caller.key), Path(name))
        }),
    ]
}

fn for_flows() -> [Tool; 7] {
    [
        Tool::new("list_flows", "List the flows, each as its newest version with its pins.", |call, Nothing {}| {
            flows::list(State(call.app), Reader)
        })
        .read_only(),
        Tool::new("get_flow", "Read a version of a flow, and its pins.", |call, WhichFlow { name, version }| {
            match version {
                Some(version) => flows::version(State(call.app), Reader, Path((name, version))).left_future(),
                None => flows::get(State(call.app), Reader, Path(name)).right_future(),
            }
        })
        .read_only(),
        Tool::new(
            "save_flow",
            "Save a flow under `name`, which is required, as a new version if it changed. Pins stay where they are.",
            |call, flow: FlowDefinition| {
                flows::put(
                    State(call.app),
                    Admin(call.caller.key),
                    Path(flow.name.clone().unwrap_or_default()),
                    Body(flow),
                )
            },
        ),
        Tool::new("delete_flow", "Delete a flow with all its versions and pins.", |call, Named { name }| {
            flows::delete(State(call.app), Admin(call.caller.key), Path(name))
        }),
        Tool::new(
            "pin_flow",
            "Make a version of a flow the one that an environment runs.",
            |call, NewPin { name, version, environment }| {
                flows::pin(
                    State(call.app),
                    Admin(call.caller.key),
                    Path((name, version)),
                    Body(InEnvironment { environment }),
                )
            },
        ),
        Tool::new("unpin_flow", "Remove a flow's pin from an environment.", |call, WhichPin { name, environment }| {
            flows::unpin(State(call.app), Admin(call.caller.key), Path((name, environment)))
        }),
        Tool::new(
            "roll_back_flow",
            "Go back to the version of a flow that an environment ran before its present pin.",
            |call, WhichPin { name, environment }| {
                flows::roll_back(
                    State(call.app),
                    Admin(call.caller.key),
                    Path(name),
                    Body(InEnvironment { environment }),
                )
            },
        ),
    ]
}

/// It takes the way of every other run, and reads back the response that the API would have sent.
async fn run_flow(incoming: Incoming, RunFlow { flow, options }: RunFlow) -> ToolAnswer {
    let tools = crate::web::caller::stored_tools(&incoming.head.headers).map_err(|error| refusal(&error))?;
    let reply = if options.background == Some(true) { ReplyWhen::Stored } else { ReplyWhen::Ended };
    let response = incoming.answer(options.into_request(flow, tools), false, Native::replying(reply)).await;
    let (head, body) = response.map_err(|error| refusal(&error))?.into_parts();
    let bytes = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let reply: Value = serde_json::from_slice(&bytes).map_err(too_deep)?;
    if head.status.is_success() { Ok(reply) } else { Err(reply) }
}
