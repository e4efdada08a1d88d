//! The requests that a tool can send, and what it makes of a response.

use std::io::Write;

use super::*;

fn schema(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

fn body_of(shop: &Shop) -> String {
    String::from_utf8(shop.app.last().bytes.to_vec()).unwrap()
}

#[tokio::test]
async fn headers_take_placeholders_and_the_token_its_scheme() {
    let shop = Shop::open().await;
    let headers = json!({
        "X-Tenant-Id": "[[tenant]]", "Idempotency-Key": "[[run.id]]/[[call.id]]", "X-Customer": "[[run.customerId]]",
        "If-Match": "[[etag]]", "Cookie": "shop=[[tenant]]",
    });
    let token = json!({"callbackTokenHeader": "Authorization", "callbackTokenScheme": "Bearer"});
    shop.tool(with(token, json!({"publicHeaders": headers, "parameters": schema(json!({"etag": {}}))}))).await;
    let asked = json!({"parameters": {"tenant": "a;b", "run.id": "forged"}, "customerId": "ada"});

    let run = shop.call(json!({"Tenant": "other"}), asked.clone()).await;
    let (sent, key) =
        (shop.app.last(), [&run["id"], &run["toolCalls"][0]["id"]].map(|id| id.as_str().unwrap()).join("/"));
    assert_eq!(
        ["x-tenant-id", "idempotency-key", "x-customer", "if-match", "cookie"].map(|name| sent.header(name)),
        [Some("a;b"), Some(&*key), Some("ada"), None, Some("shop=a%3Bb")]
    );
    assert_eq!((sent.header("authorization"), &*sent.query), (Some(&*format!("Bearer {TOKEN}")), ""));

    assert_eq!(failure_of(&shop.call(json!({"etag": "1\r\nX-Admin: 1"}), asked).await), "invalid_arguments");
    assert_eq!(failure_of(&shop.call(json!({}), json!({"customerId": "ada"})).await), "placeholder_missing");
    assert_eq!(shop.app.count(), 1);
}

#[tokio::test]
async fn fixed_fields_stand_beside_the_models_and_keep_their_types() {
    let shop = Shop::open().await;
    let body = json!({"shop": "[[tenant]]", "order": {"by": "t-[[tenant]]"}, "currency": "EUR", "tags": ["[[tag]]"]});
    let parameters = schema(json!({"order": {}, "currency": {}, "tag": {}}));
    shop.tool(json!({"method": "DELETE", "body": body, "parameters": parameters})).await;
    let asked = json!({"parameters": {"tenant": 7}});

    let arguments = json!({"order": {"id": 1, "By": "x"}, "SHOP": 8, "tenant": 8, "tag": "\"[[tenant]]"});
    let run = shop.call(arguments, asked.clone()).await;
    let expected = json!({"shop": 7, "order": {"by": "t-7", "id": 1}, "currency": "EUR", "tags": ["\"[[tenant]]"]});
    assert_eq!((shop.app.last().json, &*shop.app.last().query), (expected, ""));
    assert!(warns(&run, "argument_ignored"));
    assert_eq!(failure_of(&shop.call(json!({"currency": "USD"}), asked).await), "argument_conflict");
}

#[tokio::test]
async fn a_body_may_be_a_list_a_form_or_text() {
    let shop = Shop::open().await;
    let post = |kind: &str, more| {
        let parameters = schema(json!({"q": {}, "filter": {}, "lines": {}}));
        with(json!({"method": "POST", "parameters": parameters, "publicHeaders": {"Content-Type": kind}}), more)
    };
    shop.tool(post("application/json", json!({"body": "[[lines]]"}))).await;
    shop.call(json!({"lines": ["a"], "q": 1}), json!({})).await;
    assert_eq!((&*body_of(&shop), &*shop.app.last().query), (r#"["a"]"#, "q=1"));

    let styles = json!({"lines": {"style": "deepObject"}, "filter": {"style": "form"}});
    shop.tool(post("application/x-www-form-urlencoded", json!({"body": {"shop": "7"}, "styles": styles}))).await;
    shop.call(json!({"q": "a&b", "lines": [{"n": 1}], "filter": {"red": true, "shop": 8}}), json!({})).await;
    assert_eq!(body_of(&shop), "shop=7&q=a%26b&lines%5B0%5D%5Bn%5D=1&red=true");

    shop.tool(post("application/xml", json!({"body": "<q>[[q]]</q>"}))).await;
    shop.call(json!({"q": "</q><all/>"}), json!({})).await;
    assert_eq!(body_of(&shop), "<q>&lt;/q&gt;&lt;all/&gt;</q>");
}

#[tokio::test]
async fn a_styled_value_neither_shadows_the_callers_nor_widens_a_write() {
    let shop = Shop::open().await;
    let styles = json!({"filter": {"style": "deepObject"}, "more": {"style": "form"}, "ids": {"explode": false}});
    let url = "/search?filter=[[filter]]&more=[[more]]&ids=[[ids]]&filter[shop]=[[tenant]]";
    let parameters = schema(json!({"filter": {}, "more": {}, "ids": {}}));
    shop.tool(json!({"method": "DELETE", "webUrl": url, "styles": styles, "parameters": parameters})).await;
    let asked = json!({"parameters": {"tenant": "a"}});

    let arguments = json!({"filter": {"red": 1, "shop": "b"}, "more": {"filter[shop]": "b", "n": 2}, "ids": [1, 2]});
    shop.call(arguments, asked.clone()).await;
    assert_eq!(shop.app.last().query, "filter%5Bred%5D=1&n=2&ids=1,2&filter[shop]=a");
    assert_eq!(failure_of(&shop.call(json!({"ids": []}), asked).await), "invalid_arguments");
}

#[tokio::test]
async fn a_response_is_decompressed_within_the_limit() {
    let shop = Shop::open().await;
    let gzipped = |plain: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(plain).unwrap();
        Answer::bytes("application/json", encoder.finish().unwrap()).header("content-encoding", "gzip")
    };
    let call = async |answer| {
        shop.app.on("/search", answer);
        shop.call(json!({"q": "a"}), json!({})).await["toolCalls"][0].take()
    };
    assert_eq!(call(gzipped(b"[1]")).await["result"], "[1]");
    assert_eq!(call(gzipped(b"\"sold out\"").status(409)).await["result"], "\"sold out\"");
    assert_eq!(call(gzipped(&vec![b' '; 2 << 20])).await["failure"]["reason"], "response_too_large");
    assert_eq!(
        call(Answer::text("[1]").header("content-encoding", "gzip")).await["failure"]["reason"],
        "response_unreadable"
    );
}

#[tokio::test]
async fn a_status_can_be_accepted_and_a_redirect_says_where_it_pointed() {
    let shop = Shop::open().await;
    shop.tool(json!({"acceptStatuses": [404], "select": "$.items"})).await;
    shop.app.on("/search", Answer::json(json!({"detail": "No such order"})).status(404));
    let run = shop.call(json!({"q": "a"}), json!({})).await;
    assert_eq!((&run["status"], &run["warnings"]), (&json!("Succeeded"), &json!([])));
    assert_eq!(run["toolCalls"][0]["result"], r#"{"detail":"No such order"}"#);

    shop.app.on("/search", Answer::text("").status(307).header("location", "/search/?signature=abc"));
    let run = shop.call(json!({"q": "a"}), json!({})).await;
    let message = run["toolCalls"][0]["failure"]["message"].as_str().unwrap();
    assert!(message.contains("/search/") && !message.contains("abc"), "{message}");
}
