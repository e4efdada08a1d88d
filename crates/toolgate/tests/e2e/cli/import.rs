//! `toolgate import`.

use serde_json::json;
use toolgate_testkit::{ADMIN_KEY, Answer, FakeProvider, Host, Reply, ToolServer};

use super::{against, apply, command, contains_all, feed, stored};
use crate::support::gateway;

const SHOP: &str = include_str!("shop.openapi.yaml");

#[tokio::test]
async fn imported_tools_make_the_requests_that_the_document_describes() {
    let (model, app) = (FakeProvider::start(Host::Anthropic).await, ToolServer::start().await);
    let gateway = gateway().dev().provider(&model).start().await;
    apply(&gateway, "", json!({"origins": [app.origin()]}).to_string()).await.exits(0);
    let imported = feed(&mut against(&gateway, "import openapi - --from-caller shop_id"), SHOP).await.exits(3);
    contains_all(&imported.out, &["+ tool items_list", "+ tool saveCategory", "+ tool saveCategory_2", "3 changes"]);
    contains_all(
        &imported.err,
        &[
            "note: GET /shops/{shop_id}/items: the query parameter `filter` is left out",
            "note: PATCH /categories/{id}: `saveCategory` is taken",
            "skipped: HEAD /shops/{shop_id}/items",
            "skipped: POST /photos: the body is required, and a tool sends JSON, not multipart/form-data",
            "skipped: PUT /photos",
            "photos.yaml#/Photo",
            "skipped: POST /loop",
        ],
    );

    let call = async |tool: &str, arguments| {
        model.script([Reply::call(tool, arguments), Reply::text("Done.")]);
        let messages = json!([{"type": "user", "value": "Go."}]);
        let body =
            json!({"model": model.model(), "messages": messages, "serverTools": [tool], "variables": {"shop_id": "n"}});
        let reply = gateway.post("/api/v1/generate", body).header("x-shuttle-callback-url", app.origin()).await.ok();
        reply["toolCalls"][0]["failure"]["reason"].clone()
    };
    app.on("/v2/shops/n/items", Answer::text("[]")).on("/v2/categories/a", Answer::text("{}"));
    assert!(call("items_list", json!({"page_size": 5, "colour": ["red", "blue"]})).await.is_null());
    assert_eq!(app.last().query, "page%5Bsize%5D=5&colour=red&colour=blue");
    assert_eq!(app.last().header("x-version"), Some("7"));

    let tree = json!({"name": null, "id": 3, "children": [{"name": "b", "children": []}]});
    let mut arguments = tree.clone();
    arguments["path_id"] = "a".into();
    arguments["notify"] = true.into();
    assert!(call("saveCategory", arguments).await.is_null());
    assert_eq!((&*app.last().method, &*app.last().query, app.last().json), ("PUT", "notify=true", tree));

    assert!(call("saveCategory_2", json!({"id": "a", "hidden": true})).await.is_null());
    assert_eq!(app.last().json, json!({"hidden": true}));
    assert_eq!(app.last().header("content-type"), Some("application/merge-patch+json"));

    for (tool, arguments) in [
        ("items_list", json!({"page_size": 0})),
        ("items_list", json!({"shop_id": "other"})),
        ("saveCategory", json!({"path_id": "a", "name": "a", "children": [{"children": []}]})),
        ("saveCategory_2", json!({"id": "a", "hidden": true, "name": "both"})),
    ] {
        assert_eq!(call(tool, arguments).await, "invalid_arguments", "{tool}");
    }
    assert_eq!(app.count(), 3);
}

#[tokio::test]
async fn printing_needs_no_gateway_and_filters_must_match() {
    let print = async |options: &str, document| {
        feed(&mut command(&format!("import openapi - --print {options}")), document).await
    };
    let file =
        print("--tag read --prefix shop_ --base-path api --header X-Key=${KEY} --json", SHOP).await.exits(0).json();
    assert_eq!(file["tools"].as_array().unwrap().len(), 1);
    assert_eq!(file["tools"][0]["name"], "shop_items_list");
    assert_eq!(file["tools"][0]["webUrl"], "/api/shops/[[shop_id]]/items?page%5Bsize%5D=[[page_size]]");
    assert_eq!(file["tools"][0]["headers"], json!({"X-Key": "${KEY}"}));

    for option in ["--tag", "--operation", "--from-caller"] {
        print(&format!("{option} nonesuch"), SHOP).await.complains(&[option, "nonesuch"]);
    }
    let kept_from_the_model = print("--from-caller id", SHOP).await.exits(3);
    contains_all(&kept_from_the_model.err, &["skipped: PUT /categories/{id}: its body has `id`"]);
    print("", "swagger: '2.0'").await.complains(&["Swagger 2"]);
}

#[tokio::test]
async fn a_different_tool_is_replaced_only_when_asked() {
    let gateway = gateway().start().await;
    apply(&gateway, "", "tools: [{name: items_list, webUrl: /mine}]").await.exits(0);
    let before = stored(&gateway).await;
    let import =
        async |options| feed(&mut against(&gateway, &format!("import openapi - --tag read {options}")), SHOP).await;
    import("").await.complains(&["items_list", "--replace"]);
    contains_all(&import("--dry-run").await.exits(0).out, &["-webUrl: /mine"]);
    assert_eq!(stored(&gateway).await, before);
    import("--replace").await.exits(0);
    assert_eq!(import("").await.exits(0).out, "Nothing to change.\n");
}

#[tokio::test]
async fn an_mcp_servers_tools_are_imported_with_their_secret() {
    // A second gateway is the MCP server.
    let (gateway, server) = (gateway().dev().start().await, gateway().start().await);
    let import = async |options: &str| {
        let arguments = format!("import mcp {} --prefix log_ --only list_runs {options}", server.url("/api/mcp"));
        feed(against(&gateway, &arguments).env("KEY", ADMIN_KEY), "").await
    };
    import("").await.complains(&["401"]);
    let file = import("--header x-api-key=${KEY} --print").await.exits(0).out;
    contains_all(&file, &["name: log_list_runs", "toolType: mcp", "${KEY}"]);
    assert_eq!(stored(&gateway).await["tools"], json!([]));

    assert_eq!(import("--header x-api-key=${KEY}").await.exits(0).out, "+ tool log_list_runs\n1 change made.\n");
    let messages = json!([{"type": "user", "value": "Go."}]);
    let body = json!({"model": "builtin/probe", "messages": messages, "serverTools": ["log_list_runs"]});
    let reply = gateway.post("/api/v1/generate", body).await.ok();
    assert_eq!(reply["status"], "Succeeded", "{reply}");
}

#[tokio::test]
async fn the_gateways_own_description_can_be_imported() {
    let gateway = gateway().start().await;
    let description = gateway.get("/api/v1/openapi.json").await.text;
    let imported = feed(&mut against(&gateway, "import openapi - --json"), &description).await;
    assert_ne!(imported.code, 1, "{}", imported.err);
    let tools = stored(&gateway).await["tools"].take();
    let generate = tools.as_array().unwrap().iter().find(|tool| tool["webUrl"] == "/api/v1/generate").unwrap();
    assert_eq!(generate["parameters"]["required"], json!(["model", "messages"]));
}
