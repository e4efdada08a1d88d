//! `toolgate import`.

use serde_json::{Value, json};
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
    contains_all(&imported.out, &["+ tool items_list", "+ tool saveCategory", "+ tool saveCategory_2", "4 changes"]);
    contains_all(
        &imported.err,
        &[
            "note: PATCH /categories/{id}: `saveCategory` is taken",
            "skipped: HEAD /shops/{shop_id}/items",
            "skipped: POST /photos: it uploads a file",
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
    assert!(call("items_list", json!({"page_size": 5, "colour": ["red", "blue"], "filter": {"a": 1}})).await.is_null());
    assert_eq!(app.last().query, "page%5Bsize%5D=5&colour=red&colour=blue&filter%5Ba%5D=1");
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
    assert_eq!(
        file["tools"][0]["webUrl"],
        "/api/shops/[[shop_id]]/items?page%5Bsize%5D=[[page_size]]&colour=[[colour]]&filter=[[filter]]"
    );
    assert_eq!(file["tools"][0]["headers"], json!({"X-Key": "${KEY}"}));

    for option in ["--tag", "--operation", "--from-caller"] {
        print(&format!("{option} nonesuch"), SHOP).await.complains(&[option, "nonesuch"]);
    }
    let kept_from_the_model = print("--from-caller name", SHOP).await.exits(3);
    contains_all(&kept_from_the_model.err, &["skipped: PUT /categories/{id}: it has `name` inside a list"]);
    print("", "swagger: '1.2'").await.complains(&["neither"]);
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

/// As FastAPI describes an app.
fn fastapi(more_parameters: Value, summary: &str) -> Value {
    let mut parameters = json!([
        {"name": "order_id", "in": "path", "required": true, "schema": {"type": "string"}},
        {"name": "x-tenant-id", "in": "header", "required": true, "schema": {"type": "string"}},
        {"name": "idempotency-key", "in": "header", "schema": {"type": "string"}},
    ]);
    parameters.as_array_mut().unwrap().extend(more_parameters.as_array().unwrap().clone());
    let payee = json!({"properties": {"tenant_id": {}, "name": {}}, "required": ["tenant_id", "name"]});
    let fields = json!({"tenantId": {}, "cents": {"type": "integer"}, "payee": {"$ref": "#/components/schemas/Payee"}});
    let schema = json!({"type": "object", "properties": fields, "required": ["tenantId"], "example": {"cents": 1}});
    json!({
        "openapi": "3.1.0",
        "paths": {"/orders/{order_id}/refund": {"post": {
            "operationId": "refund_order_orders__order_id__refund_post",
            "summary": summary,
            "security": [{"HTTPBearer": []}],
            "parameters": parameters,
            "requestBody": {"content": {"application/json": {"schema": schema}}},
        }}},
        "components": {"schemas": {"Payee": payee}, "securitySchemes": {"HTTPBearer": {"type": "http", "scheme": "bearer"}}},
    })
}

#[tokio::test]
async fn an_apps_own_description_gives_short_names_and_keeps_the_tenant_from_the_model() {
    let (model, app) = (FakeProvider::start(Host::Anthropic).await, ToolServer::start().await);
    let gateway = gateway().dev().provider(&model).start().await;
    apply(&gateway, "", json!({"origins": [app.origin()]}).to_string()).await.exits(0);
    app.on("/docs", Answer::text("").status(302).header("location", "openapi.json"));
    app.on("/openapi.json", Answer::json(fastapi(json!([]), "Refund"))).on("/orders/o1/refund", Answer::text("{}"));
    let options = format!("import openapi {} --from-caller tenant_id --token-header Authorization", app.url("/docs"));
    assert_eq!(feed(&mut against(&gateway, &options), "").await.exits(0).out, "+ tool refund_order\n1 change made.\n");
    let schema = stored(&gateway).await["tools"][0]["parameters"].to_string();
    assert!(!schema.to_lowercase().contains("tenant") && !schema.contains("example"), "{schema}");

    model.push(Reply::call("refund_order", json!({"order_id": "o1", "cents": 5, "payee": {"name": "Ada"}})));
    let messages = json!([{"type": "user", "value": "Go."}]);
    let body = json!({"model": model.model(), "messages": messages, "serverTools": ["refund_order"], "variables": {"tenant_id": "t"}});
    let request = gateway.post("/api/v1/generate", body).header("x-shuttle-callback-url", app.origin());
    let (run, sent) = (request.header("x-shuttle-callback-token", "the-token").await.ok(), app.last());
    assert_eq!(sent.json, json!({"tenantId": "t", "payee": {"tenant_id": "t", "name": "Ada"}, "cents": 5}));
    assert_eq!(
        ["authorization", "x-tenant-id", "idempotency-key"].map(|name| sent.header(name)),
        [Some("Bearer the-token"), Some("t"), run["toolCalls"][0]["id"].as_str()]
    );
}

#[tokio::test]
async fn a_second_import_takes_the_documents_changes_and_keeps_the_users() {
    let gateway = gateway().start().await;
    let import = async |options: &str, document: Value| {
        feed(&mut against(&gateway, &format!("import openapi - {options}")), &document.to_string()).await
    };
    let edit = async |change: fn(&mut Value)| {
        let mut all = stored(&gateway).await;
        change(&mut all["tools"][0]);
        all["tools"][0]["headers"] = json!({"X-Key": "a-stored-secret"});
        apply(&gateway, "--prune", all.to_string()).await.exits(0);
    };
    import("--from-caller tenant_id --token-header Authorization", fastapi(json!([]), "Refund")).await.exits(0);
    edit(|tool| {
        (tool["name"], tool["description"], tool["timeoutMs"]) = ("refund".into(), "Mine.".into(), 9.into());
        tool["webUrl"] = "https://app.shop.test/orders/[[order_id]]/refund".into();
    })
    .await;

    let query = |name| json!([{"name": name, "in": "query", "schema": {"type": "string"}}]);
    assert_eq!(import("", fastapi(query("reason"), "New")).await.exits(0).out, "~ tool refund\n1 change made.\n");
    let tool = stored(&gateway).await["tools"][0].take();
    assert_eq!(tool["webUrl"], "https://app.shop.test/orders/[[order_id]]/refund?reason=[[reason]]");
    let kept = ["description", "timeoutMs", "headers", "callbackTokenScheme"].map(|field| tool[field].clone());
    assert_eq!(kept, [json!("Mine."), json!(9), json!({"X-Key": null}), json!("Bearer")]);
    assert_eq!(tool["publicHeaders"]["x-tenant-id"], "[[tenant_id]]");

    edit(|tool| tool["parameters"]["properties"]["cents"]["maximum"] = 100.into()).await;
    assert_eq!(import("", fastapi(query("reason"), "New")).await.exits(0).out, "Nothing to change.\n");
    import("", fastapi(query("why"), "New")).await.complains(&["`parameters` of `refund` was edited", "--replace"]);
    import("--replace", fastapi(query("why"), "New")).await.exits(0);
    assert_eq!(stored(&gateway).await["tools"][0]["name"], "refund");
}

#[tokio::test]
async fn swagger_2_is_read() {
    let document = "
swagger: '2.0'
basePath: /v2
parameters: {Ids: {name: ids, in: query, type: array, items: {type: string}}}
definitions: {Item: {properties: {colour: {type: string, x-nullable: true}}}}
paths:
  /items:
    parameters: [{$ref: '#/parameters/Ids'}]
    post: {parameters: [{name: item, in: body, schema: {$ref: '#/definitions/Item'}}]}
    put: {parameters: [{name: tags, in: formData, required: true, type: array, collectionFormat: pipes}]}
    patch: {consumes: [multipart/form-data], parameters: [{name: photo, in: formData, type: file}]}";
    let printed = feed(&mut command("import openapi - --print --json"), document).await.exits(3);
    contains_all(&printed.err, &["PATCH /items: it uploads a file"]);
    let tools = printed.json()["tools"].take();
    assert_eq!(tools[0]["webUrl"], "/v2/items?ids=[[ids]]");
    assert_eq!(tools[0]["parameters"]["properties"]["colour"]["type"], json!(["string", "null"]));
    assert_eq!(tools[1]["publicHeaders"]["Content-Type"], "application/x-www-form-urlencoded");
    let styles = json!({"ids": {"style": "form", "explode": false}, "tags": {"style": "pipeDelimited"}});
    assert_eq!((&tools[1]["styles"], &tools[1]["parameters"]["required"]), (&styles, &json!(["tags"])));
}
