use futures_util::future::join_all;
use serde_json::json;
use toolgate_model::definitions::Definitions;
use toolgate_store::Store;
use toolgate_wire::Reason;

use crate::support::*;

on_both!(
    everything_survives_a_restart,
    a_refused_edit_changes_nothing,
    concurrent_edits_all_land,
    secrets_stay_with_their_tool
);

const SCHEMA: &str = r#"{"type":"object","properties":{"z":{"maximum":1.50},"a":{}}}"#;

pub fn assert_same(a: &Definitions, b: &Definitions) {
    assert_eq!((&a.tools, &a.flows, &a.environments, &a.origins), (&b.tools, &b.flows, &b.environments, &b.origins));
}

/// The store's snapshot is read back from what it wrote, so it is compared with the edit's own result.
async fn edit_and_compare(store: &Store, change: fn(&mut Definitions)) -> Definitions {
    let edited = store.editor(None).edit(move |definitions| {
        change(definitions);
        Ok(definitions.clone())
    });
    let edited = edited.await.unwrap();
    assert_same(&store.definitions(), &edited);
    edited
}

async fn everything_survives_a_restart(site: Site) {
    let store = site.open().await;
    edit_and_compare(&store, |definitions| {
        let tool = format!(
            r#"{{"name":"search","webUrl":"https://shop.test/s","description":"a\u0000b","parameters":{SCHEMA},
                "headers":{{"X-Key":"canary-1"}},"environmentOverrides":{{"preview":{{"secretQuery":{{"k":"canary-2"}}}}}}}}"#
        );
        definitions.put_tool(serde_json::from_str(&tool).unwrap()).unwrap();
        definitions.put_tool(parse(json!({"name": "gone", "webUrl": "/gone"}))).unwrap();
        definitions.add_environment("preview").unwrap();
        definitions.delete_environment("staging").unwrap();
        definitions.origins.replace(&["https://app.shop.test", "*.tunnel.test", "localhost:5173"]).unwrap();
        definitions.origins.add("pr-1.shop.test", Some(ago(-1))).unwrap();
        for flow in ["kept", "remade", "gone"] {
            (1..=12).for_each(|version| add_version(definitions, flow, &format!("version {version}")));
        }
        definitions.pin("kept", 11, "production").unwrap();
    })
    .await;
    let edited = edit_and_compare(&store, |definitions| {
        definitions.delete_tool("gone").unwrap();
        definitions.delete_flow("gone").unwrap();
        definitions.delete_flow("remade").unwrap();
        add_version(definitions, "remade", "anew");
    })
    .await;

    let store = site.reopen(store).await;
    assert_same(&store.definitions(), &edited);
    assert_eq!(store.definitions().tools["search"].parameters.as_ref().unwrap().as_str(), SCHEMA);
    assert!(site.holds("shop.test") && !site.holds("canary"));
}

async fn a_refused_edit_changes_nothing(site: Site) {
    let store = site.open().await;
    let dangling = store.editor(None).edit(|definitions| {
        definitions.add_environment("preview")?;
        let overrides = json!({"absent": {"webUrl": "/other"}});
        definitions.put_tool(parse(json!({"name": "search", "webUrl": "/search", "environmentOverrides": overrides})))
    });
    assert_eq!(dangling.await.unwrap_err().reason, Reason::EnvironmentUnknown);

    store.editor(None).create_key(parse(json!({"name": "ci", "environment": "staging"}))).await.unwrap();
    let in_use = store.editor(None).edit(|definitions| definitions.delete_environment("staging"));
    assert_eq!(in_use.await.unwrap_err().reason, Reason::Conflict);
    assert_same(&site.reopen(store).await.definitions(), &Definitions::default());
}

async fn concurrent_edits_all_land(site: Site) {
    let store = site.open().await;
    let edit = |_| {
        store.editor(None).edit(|definitions| {
            add_version(definitions, "busy", "text");
            Ok(definitions.flows["busy"].newest())
        })
    };
    let mut versions: Vec<_> = join_all((0..20).map(edit)).await.into_iter().map(Result::unwrap).collect();
    versions.sort_unstable();
    assert_eq!(versions, Vec::from_iter(1..=20));
    assert_eq!(store.definitions().flows["busy"].newest(), 20);
}

async fn secrets_stay_with_their_tool(site: Site) {
    let store = site.open().await;
    put_tool(&store, json!({"name": "a", "webUrl": "/a", "headers": {"X-Key": "canary"}})).await;
    put_tool(&store, json!({"name": "b", "webUrl": "/b"})).await;
    store.close().await;
    site.sql("UPDATE documents SET body = (SELECT body FROM documents WHERE revision = 2) WHERE revision = 3");
    let error = Store::open(site.options()).await.err().unwrap().to_string();
    assert!(error.contains("`headers.X-Key` of the tool `b` does not decrypt"), "{error}");
}
