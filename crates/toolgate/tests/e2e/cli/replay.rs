//! `toolgate replay`.

use serde_json::json;
use toolgate_testkit::Reply;

use super::{contains_all, toolgate};
use crate::operations::site::*;

#[tokio::test]
async fn it_sums_up_how_another_model_does() {
    let site = Site::sqlite().await;
    let node = site.node().toml("[models.\"lab/new\"]\nprice = { input = 0.0, output = 50.0 }").start().await;
    site.add_tool(&node).await;
    let template = json!({"name": "main", "model": "lab/small", "template": "About [[item]].", "tools": ["stock"]});
    node.put("/api/v1/flows/support", json!({"templates": [template]})).await.ok();
    for item in ["tea", "rice", "salt", "oil"] {
        node.post("/api/v1/flows/support/runs", json!({"parameters": {"item": item}})).await.ok();
    }
    node.post("/api/v1/flows/support/runs", json!({})).await.expect_status(422);
    site.provider.respond_with(|asked| match asked.json["model"] == "new" && asked.transcript.mentions("salt") {
        true => Reply::text("I would rather not."),
        false => Reply::sensible(),
    });

    let replay = async |options: &str| toolgate(&node, &format!("replay --flow support --since 7d {options}")).await;
    let asked = site.provider.count();
    assert!(replay("--model lab/new --dry-run").await.exits(0).err.contains("5 runs should cost about $0.0080"));
    assert_eq!(site.provider.count(), asked);
    let shown = replay("--model lab/new --baseline").await.exits(0).out;
    println!("{shown}");
    contains_all(
        &shown,
        &["75% (3/4)", "87% (7/8)", "100% (4/4)", "$0.080000", "$0.008000", "calls_differ", "no turn of a model"],
    );

    let report = replay("--model lab/new --min-agreement 80% --json").await.exits(4).json();
    assert_eq!((&report["runs"]["agreement"], &report["tools"]["stock"]["same"]), (&json!(0.75), &json!(3)));
    assert_eq!(report["skipped"]["not_replayable"].as_array().unwrap().len(), 1);
    replay("--model lab/new --min-agreement 0.75").await.exits(0);
    assert_eq!(replay("--version 1 --limit 3 --json").await.exits(0).json()["runs"]["total"], 2);
    let capped = replay("--model lab/new --max-cost 0.005 --json").await.exits(3).json();
    assert_eq!((&capped["runs"]["total"], &capped["replayed"]["costUsd"]), (&json!(2), &json!(0.004)));
    replay("--model nonesuch").await.complains(&["model_not_found"]);
    replay("--model lab/new --tag absent").await.complains(&["no run passes"]);
    assert_eq!(site.tools.count(), 4);
}
