//! A result that says that its tool has not finished.

use serde_json::json;
use toolgate_testkit::Host;

use crate::support::*;

#[tokio::test]
async fn every_model_goes_on_after_a_running_result_and_reads_the_last_one() {
    let (gateway, upstreams) = gateway_with(&Host::DIALECTS).await;
    let mut running = result("a", "Begun.");
    running["result"]["status"] = "running".into();
    let waiting = vec![user("Go."), call("a", "find", json!({})), running];
    let later = vec![json!({"type": "content", "value": "It has begun."}), result("a", "Found it.")];
    for Upstream { fake, model } in &upstreams {
        for (messages, told) in [(waiting.clone(), "Begun."), ([waiting.clone(), later.clone()].concat(), "Found it.")]
        {
            let request = json!({"model": model, "tools": [tool("find", "what")], "messages": messages});
            gateway.post("/api/v1/generate", request).await.ok();
            assert!(fake.last().transcript.mentions(told), "{}", fake.last().json);
        }
    }
}
