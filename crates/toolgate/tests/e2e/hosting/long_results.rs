//! Results that are too long for a model.

use super::*;

fn rows() -> Value {
    json!({"rows": (0..20_000).map(|id| json!({"id": id, "name": format!("item-{id}")})).collect::<Vec<_>>()})
}

#[tokio::test]
async fn select_keeps_a_part_or_says_why_not() {
    let shop = Shop::open().await;
    shop.tool(json!({"select": "$.rows[:2].name"})).await;
    shop.app.on_each("/search", [Answer::json(rows()), Answer::text("Closed today.")]);
    assert_eq!(shop.call(json!({"q": "a"}), json!({})).await["toolCalls"][0]["result"], r#"["item-0","item-1"]"#);
    let run = shop.call(json!({"q": "a"}), json!({})).await;
    assert!(run["toolCalls"][0]["result"] == "Closed today." && warns(&run, "select_not_applied"));
}

#[tokio::test]
async fn a_result_over_a_quarter_of_the_context_is_read_in_parts_even_after_a_restart() {
    let limits = "[models.'anthropic/claude-sonnet-5']\nlimits.contextTokens = 128000";
    let mut shop = Shop::open_with(gateway().dev().toml(limits)).await;
    shop.gateway.put("/api/v1/tools/pay", json!({"webUrl": "/pay", "method": "POST", "approval": "caller"})).await.ok();
    shop.flow("main", json!({"tools": ["search", "pay"]})).await;
    shop.app.on("/search", Answer::json(rows())).on("/pay", Answer::text("Paid."));
    let read = |more| Reply::call("read_result", with(json!({"callId": "toolu_rows"}), more));
    shop.model.script([
        search("a").with_id("toolu_rows"),
        Reply::call("pay", json!({})).with_id("toolu_pay"),
        read(json!({"query": "ITEM-19000"})),
        read(json!({"offset": 64_000})),
        Reply::text("Done."),
    ]);
    let waiting = shop.run_without_origin(json!({})).header("x-shuttle-callback-url", shop.app.origin()).await.json;
    assert!(warns(&waiting, "result_shortened") && shop.model.last().http.bytes.len() < 128_000, "{waiting}");

    shop.gateway.restart().await;
    let path = format!("/api/v1/runs/{}", waiting["id"].as_str().unwrap());
    shop.gateway.post(&format!("{path}/calls/toolu_pay/decision"), json!({"approve": true})).await.ok();
    let run = newest_run_once(&shop.gateway, "Succeeded").await;
    let [start, _, found, next] = [0, 1, 2, 3].map(|index| run["toolCalls"][index]["result"].as_str().unwrap());
    let whole = rows().to_string();
    assert!(start.starts_with(&whole[..64_000]) && start.contains("read_result"));
    assert!(found.contains(r#"{"id":19000,"name":"item-19000"}"#) && found.len() < 1000);
    assert!(next.starts_with(&whole[64_000..128_000]));
}
