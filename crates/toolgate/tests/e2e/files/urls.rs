//! Files that the gateway fetches.

use toolgate_testkit::{Answer, Reply, ToolServer};

use super::*;

fn at(url: &str) -> Value {
    json!({"source": {"type": "url", "url": url}})
}

fn redirect(to: &str) -> Answer {
    Answer::text("").status(302).header("location", to)
}

#[tokio::test]
async fn a_url_is_fetched_once_a_run_and_its_query_is_never_kept() {
    let server = ToolServer::start().await;
    server.on("/page.pdf", redirect("/blob")).on("/blob", Answer::bytes("binary/octet-stream", fixture("page.pdf")));
    server.on("/tool", Answer::text("done")).on("/loop", redirect("/loop"));
    server.on("/big", Answer::bytes("image/png", vec![0; 50_000]));
    let (blind, builder) = with_blind_model().await;
    let gateway = builder.dev().toml("[limits]\nfile_bytes = 40000\n").start().await;
    gateway.post("/api/v1/tools", json!({"name": "act", "webUrl": server.url("/tool")})).await.ok();

    blind.script([Reply::call("act", "{}"), Reply::text("Read.")]);
    let signed = |path: &str| [at(&server.url(&format!("{path}?signature=0pen5esame#top")))];
    let body = json!({"model": BLIND, "serverTools": ["act"], "messages": [user(&signed("/page.pdf"))]});
    let reply = gateway.post("/api/v1/generate", body).await.ok();
    assert!(blind.last().transcript.mentions("page.pdf") && blind.last().transcript.mentions("The left column ends."));
    let requests = server.requests();
    assert_eq!(requests.iter().map(|request| &request.path).collect::<Vec<_>>(), ["/page.pdf", "/blob", "/tool"]);
    assert_eq!((requests[0].query.as_str(), requests[0].header("authorization")), ("signature=0pen5esame", None));
    assert_eq!(record(&gateway, &reply).await["input"][0]["documents"][0]["source"]["url"], server.url("/page.pdf"));

    for (path, cause) in [("/gone", "404"), ("/loop", "redirects"), ("/big", "40000")] {
        let refusal = ask(&gateway, BLIND, &signed(path)).await;
        assert_refused(&refusal, "file_unreadable", &[path, cause]);
        assert!(!refusal.text.contains("0pen5esame"));
    }
    assert_refused(&ask(&gateway, BLIND, &vec![at(&server.url("/blob")); 21]).await, "limit_exceeded", &["url_files"]);
    assert!(gateway.files_containing("0pen5esame").is_empty());

    ask(&gateway, BLIND, &[at("data:text/plain;base64,SW5saW5lLg==")]).await.ok();
    assert!(blind.last().transcript.mentions("Inline."));
}

#[tokio::test]
async fn an_allowed_range_opens_only_an_exact_registered_origin() {
    let (own, other) = (ToolServer::start().await, ToolServer::start().await);
    own.on("/note.txt", Answer::text("A note.")).on("/away", redirect(&other.url("/note.txt")));
    let (_blind, builder) = with_blind_model().await;
    let gateway = builder.toml("[egress]\nallow = [\"127.0.0.0/8\"]\n").start().await;

    assert_refused(&ask(&gateway, BLIND, &[at(&own.url("/note.txt"))]).await, "address_blocked", &["note.txt"]);
    assert_eq!(own.connections(), 0);
    gateway.put("/api/v1/settings/callback-origins", json!({"origins": [own.origin()]})).await.ok();
    ask(&gateway, BLIND, &[at(&own.url("/note.txt"))]).await.ok();
    assert_refused(&ask(&gateway, BLIND, &[at(&own.url("/away"))]).await, "address_blocked", &["/away"]);
    assert_eq!(other.connections(), 0);
}
