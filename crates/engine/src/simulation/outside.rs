//! The simulation's model and tools.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use toolgate_egress::{Sending, Transport};
use toolgate_model::definitions::Definitions;
use toolgate_wire::catalog::Catalog;

use super::ledger::Node;

/// A child run has all but the last.
pub const TOOLS: [&str; 5] = ["read", "write", "gated", "export", "agent"];

pub fn catalog() -> &'static Arc<Catalog> {
    static CATALOG: LazyLock<Arc<Catalog>> = LazyLock::new(|| {
        let config = json!({"providers": {"lab": {"dialect": "openai-chat", "base_url": "http://lab.invalid/v1"}}});
        Arc::new(Catalog::new(&serde_json::from_value(config).unwrap(), &|_| None).unwrap())
    });
    &CATALOG
}

pub fn definitions() -> Arc<Definitions> {
    static DEFINITIONS: LazyLock<Arc<Definitions>> = LazyLock::new(|| {
        let mut definitions = Definitions::default();
        let parameters = json!({"type": "object", "properties": {"name": {"type": "string"}}});
        for tool in [
            json!({"name": "read", "webUrl": "http://app.invalid/read"}),
            json!({"name": "write", "webUrl": "http://app.invalid/write", "method": "POST"}),
            json!({"name": "gated", "webUrl": "http://app.invalid/gated", "method": "POST", "approval": "caller"}),
            json!({"name": "export", "webUrl": "http://app.invalid/export", "method": "POST", "async": true}),
            json!({"name": "agent", "toolType": "agent", "flow": "child", "parameters": parameters}),
        ] {
            definitions.put_tool(serde_json::from_str(&tool.to_string()).unwrap()).unwrap();
        }
        let flow =
            json!({"templates": [{"name": "main", "model": "lab/m", "template": "[[name]]", "tools": TOOLS[..4]}]});
        definitions.put_flow("child", serde_json::from_str(&flow.to_string()).unwrap(), catalog()).unwrap();
        Arc::new(definitions)
    });
    DEFINITIONS.clone()
}

pub struct Placed {
    pub run_id: String,
    pub id: String,
    pub tool: String,
}

pub struct Outside {
    seed: u64,
    pub placed: Mutex<Vec<Placed>>,
}

impl Outside {
    pub fn new(seed: u64) -> Arc<Self> {
        Arc::new(Self { seed, placed: Mutex::default() })
    }

    pub fn seen_from(self: &Arc<Self>, node: Arc<Node>) -> Arc<dyn Transport> {
        Arc::new(Link(self.clone(), node))
    }

    /// The same conversation always gets the same turn. A call's id says which run's turn it is in, and where.
    fn turn(&self, request: &Value) -> Value {
        let messages = request["messages"].as_array().unwrap();
        let run = messages[0]["content"].as_str().unwrap();
        let round = messages.iter().filter(|message| message["role"] == "assistant").count();
        let mut rng = self.rng(&format!("{run}-{round}"));
        let (rounds, tools) = if run == "root" { (self.rng(run).random_range(1..=3), 5) } else { (1, 4) };
        if round == rounds {
            return json!({"message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"});
        }
        let calls = (0..rng.random_range(1..=3)).map(|position| {
            let (id, name) = (format!("{run}-{round}-{position}"), TOOLS[rng.random_range(0..tools)]);
            json!({"id": id, "type": "function", "function": {"name": name, "arguments": json!({"name": id}).to_string()}})
        });
        json!({"message": {"role": "assistant", "tool_calls": calls.collect::<Vec<_>>()}, "finish_reason": "tool_calls"})
    }

    fn rng(&self, name: &str) -> StdRng {
        StdRng::seed_from_u64(
            name.bytes().fold(self.seed, |hash, byte| hash.wrapping_mul(131).wrapping_add(byte.into())),
        )
    }
}

struct Link(Arc<Outside>, Arc<Node>);

impl Transport for Link {
    fn deliver(&self, request: Request<Bytes>) -> Sending<'_> {
        let Self(outside, node) = self;
        if node.died.is_cancelled() {
            return Box::pin(std::future::pending());
        }
        let header = |name| request.headers().get(name).map_or("", |value| value.to_str().unwrap()).to_owned();
        let (run_id, id, tool) =
            (header("x-shuttle-run-id"), header("x-shuttle-tool-call-id"), &request.uri().path()[1..]);
        let delay = Duration::from_millis(outside.rng(&id).random_range(5..200));
        let body = match TOOLS.contains(&tool) {
            true => {
                outside.placed.lock().push(Placed { run_id, id, tool: tool.into() });
                json!("ok")
            }
            false => json!({"choices": [outside.turn(&serde_json::from_slice(request.body()).unwrap())]}),
        };
        let response = Response::builder().status(if tool == "export" { 202 } else { 200 });
        let response = response.header("content-type", "application/json").body(Bytes::from(body.to_string()).into());
        Box::pin(async move {
            tokio::time::sleep(delay).await;
            Ok(response.unwrap())
        })
    }
}
