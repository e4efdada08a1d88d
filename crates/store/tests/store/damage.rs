//! Rows that this build cannot read.

use serde_json::json;
use toolgate_wire::Reason;

use crate::support::*;

on_both!(one_unreadable_record_does_not_hide_the_others);

async fn one_unreadable_record_does_not_hide_the_others(site: Site) {
    let store = site.open().await;
    let runs =
        [run_at(ago(1), json!({})), run_at(ago(2), json!({"output": "x".repeat(4000)})), run_at(ago(3), json!({}))];
    save_all(&store, &runs).await;
    site.sql(r#"UPDATE runs SET record = '{"status": "Unheard"}' WHERE length(record) > 4000"#);

    let page = store.runs(parse(json!({}))).await.unwrap();
    assert_eq!(page.data.iter().map(|run| &run.id).collect::<Vec<_>>(), [&runs[0].id, &runs[2].id]);
    assert_eq!(page.unreadable, [&*runs[1].id]);
}

/// Only SQLite lets a column hold another type than its own.
#[tokio::test]
async fn a_column_of_the_wrong_type_is_an_error() {
    for wrong in ["'many'", "1.5"] {
        let site = Site::sqlite();
        site.open().await.close().await;
        site.sql(&format!("UPDATE documents SET revision = {wrong}"));
        let refusal = toolgate_store::Store::open(site.options()).await.err().unwrap();
        let toolgate_store::OpenError::Database(error) = refusal else { panic!("{refusal}") };
        assert!(error.reason == Reason::StoreUnavailable && error.message.contains("a column holds"), "{error}");
    }
}
