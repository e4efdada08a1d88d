//! A load that notes all that callers and tools received, to be checked against the run log.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use toolgate_testkit::{Answer, Gateway, Response};

use super::site::*;
use crate::support::list;

const CALLERS: usize = 16;

#[derive(Default)]
pub struct Ledger {
    /// The runs that were answered.
    pub replies: Mutex<Vec<String>>,
    /// Each call's run and id.
    pub calls: Mutex<Vec<[String; 2]>>,
    pub errors: Mutex<Vec<Value>>,
}

impl Ledger {
    pub fn watching(site: &Site) -> Arc<Self> {
        let ledger = Arc::<Self>::default();
        let shared = ledger.clone();
        site.tools.on_with("/stock", move |call| {
            let ids = ["x-shuttle-run-id", "x-shuttle-tool-call-id"].map(|name| call.header(name).unwrap().to_owned());
            shared.calls.lock().push(ids);
            Answer::text("in stock").delay(Duration::from_millis(5))
        });
        ledger
    }

    /// Half of the callers stream, and half use a tool. Each goes on until the gateway is gone.
    pub fn load(self: &Arc<Self>, node: &Gateway) -> JoinSet<()> {
        // A request that repeated one of an earlier load would continue the run that a kill had cut off.
        let tags = [format!("after-{}", self.replies.lock().len())];
        let caller = |index: usize| {
            let tools = ["stock"].get(..index % 2);
            let request = ask(node, json!({"stream": index % 4 < 2, "serverTools": tools, "tags": tags}));
            let ledger = self.clone();
            async move {
                while let Ok(response) = request.clone().try_send().await {
                    if !ledger.note(&response) {
                        tokio::time::sleep(Duration::from_millis(50)).await;
                    }
                }
            }
        };
        (0..CALLERS).map(caller).collect()
    }

    /// Returns whether it was an answer.
    fn note(&self, response: &Response) -> bool {
        assert!(response.status != 503 || response.header("retry-after").is_some());
        let is_stream = response.header("content-type") == Some("text/event-stream");
        let outcome =
            if is_stream { response.events().pop().unwrap().json["data"].take() } else { response.json.clone() };
        match outcome["id"].as_str() {
            Some(id) => self.replies.lock().push(id.to_owned()),
            None => self.errors.lock().push(outcome.clone()),
        }
        outcome["id"].is_string()
    }

    pub async fn wait_for_replies(&self, more: usize) -> Duration {
        let wanted = self.replies.lock().len() + more;
        until("replies", async || self.replies.lock().len() >= wanted).await
    }

    /// Returns its figures.
    pub async fn check(&self, node: &Gateway) -> String {
        let (replies, calls) = (self.replies.lock().clone(), self.calls.lock().clone());
        assert!(!replies.is_empty() && !calls.is_empty());
        let record = async |id: &str| node.get(&format!("/api/v1/runs/{id}")).await.ok();
        for id in &replies {
            assert_eq!(record(id).await["status"], "Succeeded", "{id}");
        }
        let mut unanswered = 0;
        for [run, call] in &calls {
            assert!(list(&record(run).await["toolCalls"]).iter().any(|recorded| recorded["id"] == **call), "{run}");
            unanswered += usize::from(!replies.contains(run));
        }
        format!(
            "{} replies and {} calls ({unanswered} in runs that gave no answer), all in the log",
            replies.len(),
            calls.len()
        )
    }
}
