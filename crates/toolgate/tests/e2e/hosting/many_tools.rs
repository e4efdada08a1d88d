//! Patterns over stored tools, and searching them.

use super::*;

async fn store_more(shop: &Shop) {
    for (name, description) in [
        ("shop_refund", "Refunds an order."),
        ("shop_orders", "Lists a customer's orders, with their refunds."),
        ("hr_refund", "Refunds travel expenses."),
    ] {
        let tool = json!({"description": description, "webUrl": "/search"});
        shop.gateway.put(&format!("/api/v1/tools/{name}"), tool).await.ok();
    }
}

#[tokio::test]
async fn the_list_of_tools_is_ranked_by_a_query() {
    let shop = Shop::open().await;
    let names = async |query: &str| {
        let found = shop.gateway.get(&format!("/api/v1/tools?{query}")).await.ok();
        list(&found["data"]).iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert!(names("q=refunding").await.is_empty());
    store_more(&shop).await;
    assert_eq!(names("q=refunding+my+expenses&limit=2").await, ["hr_refund", "shop_refund"]);
    assert_eq!(names("q=&limit=2").await, ["hr_refund", "search"]);
}
