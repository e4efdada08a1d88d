//! Runs that wait for a person or a result, and runs that outlive their connection or their node.

mod approvals;
mod background;
mod results;
mod retries;
mod survival;

use serde_json::{Value, json};
use toolgate_testkit::{Answer, Event, Gateway, GatewayBuilder, Reply, Request};

use crate::operations::site::*;
use crate::support::*;

const TOKEN: &str = "token-of-the-caller-77";

/// Runs each of these functions, which take a [`Site`], as a test on both databases.
macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::operations::site::Site;

            #[tokio::test]
            async fn on_sqlite() {
                super::$test(Site::sqlite().await).await;
            }

            #[tokio::test]
            async fn on_postgres() {
                let Some(site) = Site::postgres().await else { return };
                super::$test(site).await;
            }
        }
    )*};
}
pub(crate) use on_both_databases;

/// A gateway with a caller-hosted app, which has the tools `refund` (a `POST`) and `lookup` (a `GET`).
struct Desk {
    site: Site,
    node: Gateway,
}

impl Desk {
    /// `refund` is what that tool's definition has beside the usual.
    async fn open(site: Site, refund: Value) -> Self {
        let node = site.node();
        Self::open_with(site, node, refund).await
    }

    async fn open_with(site: Site, node: GatewayBuilder, refund: Value) -> Self {
        site.tools.on("/refund", Answer::text("refunded"));
        let desk = Self { node: node.start().await, site };
        desk.node.put("/api/v1/settings/callback-origins", json!({"origins": [desk.site.tools.origin()]})).await.ok();
        desk.tool("refund", with(json!({"method": "POST"}), refund)).await;
        desk.tool("lookup", json!({})).await;
        desk
    }

    async fn tool(&self, name: &str, more: Value) {
        let definition = with(with(tool(name, "order"), json!({"webUrl": format!("/{name}")})), more);
        self.node.put(&format!("/api/v1/tools/{name}"), definition).await.ok();
    }

    /// A request that offers both tools. An unscripted model calls `refund` once, and then quotes the result.
    fn ask(&self, more: Value) -> Request {
        self.as_app(ask(&self.node, with(json!({"serverTools": ["refund", "lookup"]}), more)))
    }

    fn as_app(&self, request: Request) -> Request {
        request.header("x-shuttle-callback-url", self.site.tools.origin()).header("x-shuttle-callback-token", TOKEN)
    }

    fn calls_to(&self, path: &str) -> usize {
        self.site.tools.requests().iter().filter(|request| request.path == path).count()
    }
}

fn call_of(name: &str) -> Reply {
    Reply::call(name, json!({"order": "o-1"}))
}

fn path_of(run: &Value) -> String {
    format!("/api/v1/runs/{}", run["id"].as_str().unwrap())
}

/// Posts to the `decision` or `result` route of the run's first wait.
fn answer(node: &Gateway, run: &Value, route: &str, body: Value) -> Request {
    let [run_id, call_id] = ["runId", "callId"].map(|field| run["waitingFor"][0][field].as_str().unwrap());
    node.post(&format!("/api/v1/runs/{run_id}/calls/{call_id}/{route}"), body)
}

fn approve(node: &Gateway, run: &Value) -> Request {
    answer(node, run, "decision", json!({"approve": true}))
}

/// The run's record once it has ended or waits.
async fn settled(node: &Gateway, run: &Value) -> Value {
    node.get(&format!("{}?wait=50", path_of(run))).await.ok()
}

fn reason_of(run: &Value, call: usize) -> &Value {
    &run["toolCalls"][call]["failure"]["reason"]
}

/// The text that a reader ends with, who discards a turn when told to.
fn text_in(events: &[Event]) -> String {
    let (mut text, mut kept) = (String::new(), 0);
    for event in events {
        match &*event.name {
            "content.delta" => text.push_str(event.json["data"]["value"].as_str().unwrap()),
            "message" => kept = text.len(),
            "turn.restarted" => text.truncate(kept),
            _ => {}
        }
    }
    text
}
