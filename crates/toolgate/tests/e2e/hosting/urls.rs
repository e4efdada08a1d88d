//! Placeholders and arguments, on their way into a request.

use serde_json::{Value, json};
use toolgate_testkit::Answer;

use super::{Shop, failure_of};
use crate::support::*;

fn schema(names: &[&str]) -> Value {
    json!({"type": "object", "properties": names.iter().map(|name| (*name, json!({}))).collect::<Value>()})
}

#[tokio::test]
async fn a_value_is_substituted_once_and_stays_in_its_place() {
    let shop = Shop::open().await;
    shop.tool(
        json!({"webUrl": "/parts/[[code]]/stock?note=[[note]]&v=a b", "parameters": schema(&["code", "note", "tags"])}),
    )
    .await;
    for (arguments, expected) in [
        (json!({"code": "7/8 #2?x", "note": "a&b=c"}), Ok("/parts/7%2F8%20%232%3Fx/stock?note=a%26b%3Dc&v=a%20b")),
        (
            json!({"code": "[[other]]", "tags": ["red", 1.5, null]}),
            Ok("/parts/%5B%5Bother%5D%5D/stock?v=a%20b&tags=red&tags=1.5"),
        ),
        (json!({"code": "%2e%2e"}), Ok("/parts/%252e%252e/stock?v=a%20b")),
        (json!({"code": ".."}), Err("invalid_arguments")),
        (json!({"code": "../../admin"}), Err("invalid_arguments")),
        (json!({"code": ""}), Err("placeholder_missing")),
        (json!({}), Err("placeholder_missing")),
    ] {
        let before = shop.app.count();
        let run = shop.call(&arguments, json!({"parameters": {"other": "never"}})).await;
        match expected {
            Ok(sent) => assert_eq!(format!("{}?{}", shop.app.last().path, shop.app.last().query), sent),
            Err(reason) => assert_eq!((failure_of(&run), shop.app.count()), (&json!(reason), before), "{arguments}"),
        }
    }
}

#[tokio::test]
async fn the_model_cannot_supply_replace_or_shadow_the_callers_value() {
    let shop = Shop::open().await;
    let attack =
        json!({"q": "x", "tenant_id": "evil", "org": "evil", "ORG": "evil", "org[]": "evil", "TenantId": "evil"});
    for (method, declared) in [("GET", &["q"]), ("POST", &["q"])] {
        shop.tool(json!({"webUrl": "/search?org=[[tenant_id]]", "method": method, "parameters": schema(declared)}))
            .await;
        let run = shop.call(&attack, json!({"parameters": {"tenant_id": "north"}})).await;
        let sent = shop.app.last();
        let expected = if method == "GET" { ("org=north&q=x", "") } else { ("org=north", r#"{"q":"x"}"#) };
        assert_eq!((&*sent.query, &*sent.text()), expected);
        assert!(warns(&run, "argument_ignored"));
    }
    shop.tool(json!({"webUrl": "/search?org=[[tenant_id]]"})).await;
    assert_eq!(failure_of(&shop.call(&attack, json!({})).await), "placeholder_missing");
}

#[tokio::test]
async fn a_declared_argument_is_never_replaced() {
    let shop = Shop::open().await;
    for (method, url, name, callers) in [
        ("POST", "/orders/[[order_id]]/refund", "order_id", "o-A"),
        ("POST", "/orders/[[order_id]]/refund", "orderId", "o-A"),
        ("POST", "/refund?order=[[order_id]]", "order", "o-A"),
        ("GET", "/orders?limit=10", "limit", "10"),
    ] {
        shop.tool(json!({"webUrl": url, "method": method, "parameters": schema(&[name])})).await;
        let (before, body) = (shop.app.count(), json!({"parameters": {"order_id": "o-A"}}));
        let run = shop.call(json!({name: "o-B"}), body.clone()).await;
        assert_eq!((failure_of(&run), &run["status"]), (&json!("argument_conflict"), &json!("Degraded")), "{url}");
        assert_eq!((&run["toolCalls"][0]["targetUrl"], shop.app.count()), (&Value::Null, before));

        for agreeing in [json!({name: callers}), json!({name: null}), json!({})] {
            let run = shop.call(agreeing, body.clone()).await;
            assert!(run["toolCalls"][0]["targetUrl"].as_str().unwrap().contains(callers), "{run}");
            assert!(!warns(&run, "argument_ignored"));
        }
    }
}

#[tokio::test]
async fn a_body_keeps_the_arguments_as_the_model_wrote_them() {
    let shop = Shop::open().await;
    shop.app.on("/orders/7", Answer::text("ok"));
    shop.tool(json!({"webUrl": "/orders/[[id]]", "method": "patch", "parameters": schema(&["id", "memo", "tags"])}))
        .await;
    let rest = json!({"memo": "two\nlines of 12\" pipe", "tags": ["red", "xl"], "big": 18_446_744_073_709_551_615_u64});
    let run = shop.call(with(json!({"id": 7}), rest.clone()), json!({})).await;
    let sent = shop.app.last();
    assert_eq!(
        (&*sent.method, sent.text(), sent.header("content-type")),
        ("PATCH", rest.to_string(), Some("application/json"))
    );
    assert_eq!(
        (sent.header("x-shuttle-run-id"), sent.header("x-shuttle-tool-call-id")),
        (run["id"].as_str(), run["toolCalls"][0]["id"].as_str())
    );
    assert_eq!(sent.header("traceparent").map(str::len), Some(55));
}
