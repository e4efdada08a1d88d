//! What becomes of a stored tool's response.

use toolgate_testkit::{Answer, Reply, ToolServer};

use super::*;

struct Scene {
    blind: FakeProvider,
    server: ToolServer,
    gateway: Gateway,
}

impl Scene {
    async fn with_secret(secret: &str) -> Self {
        let (server, (blind, builder)) = (ToolServer::start().await, with_blind_model().await);
        let gateway = builder.dev().toml("[limits]\ntool_response_bytes = 2000\n").start().await;
        let tool = json!({"name": "export", "webUrl": server.url("/files/latest"), "headers": {"X-Api-Key": secret}});
        gateway.post("/api/v1/tools", tool).await.ok();
        Self { blind, server, gateway }
    }

    /// The run's reply, and the tool's result in it.
    async fn call(&self, answer: Answer) -> (Value, Value) {
        self.server.on("/files/latest", answer);
        self.blind.script([Reply::call("export", "{}"), Reply::text("Read.")]);
        let body = json!({"model": BLIND, "serverTools": ["export"], "messages": [user(&[])]});
        let reply = self.gateway.post("/api/v1/generate", body).await.ok();
        let result = reply["messages"][1]["result"].clone();
        (reply, result)
    }

    fn saw(&self, text: &str) -> bool {
        self.blind.last().transcript.mentions(text)
    }
}

#[tokio::test]
async fn text_stays_text_and_a_file_becomes_a_document() {
    let scene = Scene::with_secret("an-unechoed-secret").await;
    let texts: [(&str, &[u8], &str); 7] = [
        ("application/json", b"\xEF\xBB\xBF{\"a\":\r\n1}", "{\"a\":\r\n1}"),
        ("text/plain; charset=ISO-8859-1", b"caf\xE9", "café"),
        ("text/plain; charset=ISO-8859-1", b"\xC3\xA9", "Ã©"),
        ("text/plain; charset=utf-8", b"a\0b", "a\0b"),
        ("application/octet-stream", b"\xFF\xFEo\0k\0", "ok"),
        ("text/html", b"<b>sent</b>", "<b>sent</b>"),
        ("text/csv", b"", ""),
    ];
    for (media_type, body, expected) in texts {
        let (_, result) = scene.call(Answer::bytes(media_type, body)).await;
        assert_eq!((&result["content"], &result["documents"]), (&json!(expected), &Value::Null), "{media_type}");
    }

    let workbook = Answer::bytes("application/octet-stream", fixture("ledger.xlsx"));
    let (reply, result) =
        scene.call(workbook.header("content-disposition", "attachment; filename=\"dues.xlsx\"")).await;
    assert_eq!(result["documents"][0]["name"], "dues.xlsx");
    assert!(result["documents"][0]["mediaType"].as_str().unwrap().ends_with("spreadsheetml.sheet"));
    assert_eq!(result["documents"][0]["source"], document("ledger.xlsx")["source"]);
    assert!(scene.saw("| Möwe |") && warnings(&reply, "file_converted").contains("dues.xlsx"));
    let kept = &record(&scene.gateway, &reply).await["messages"][1]["result"]["documents"][0]["source"];
    assert_eq!((&kept["size"], &kept["data"]), (&json!(fixture("ledger.xlsx").len()), &Value::Null));

    let (_, result) = scene.call(Answer::bytes("text/html", fixture("sources/page.html"))).await;
    assert_eq!(result["documents"][0]["name"], "latest");
    assert!(scene.saw("# Ferries") && !scene.saw("not for readers"));
}

#[tokio::test]
async fn an_unusable_response_is_a_failure_result() {
    let scene = Scene::with_secret("an-unechoed-secret").await;
    let cases = [
        ("text/plain", b"caf\xE9".to_vec(), "response_unreadable", "not valid UTF-8"),
        ("application/octet-stream", vec![b'a'; 2001], "response_too_large", "2000"),
        ("application/pdf", fixture("password.pdf"), "file_unreadable", "encrypted"),
        ("image/png", fixture("square.png"), "file_unreadable", "reads no images"),
        ("application/zip", vec![0, 1, 2], "file_unsupported", "application/zip"),
    ];
    for (media_type, body, reason, cause) in cases {
        let (reply, result) = scene.call(Answer::bytes(media_type, body)).await;
        assert_eq!((&result["failure"]["reason"], &result["documents"]), (&json!(reason), &Value::Null));
        assert!(reply["status"] == "Degraded" && scene.saw(cause), "{reply}");
    }
}

#[tokio::test]
async fn a_secret_in_a_file_reaches_neither_the_model_nor_the_caller() {
    // A word that the compressed document holds stands in for a key.
    let scene = Scene::with_secret("Quarterly").await;
    let (reply, result) = scene.call(Answer::bytes("application/octet-stream", fixture("report.docx"))).await;
    assert!(scene.saw("# [redacted] report") && !scene.saw("Quarterly"));
    assert!(result["documents"][0]["source"]["type"] == "text" && !reply.to_string().contains("Quarterly"));
    assert!(!warnings(&reply, "secret_redacted").is_empty());

    let (_, result) =
        scene.call(Answer::bytes("image/png", [fixture("square.png"), b"Quarterly".into()].concat())).await;
    assert_eq!(result["failure"]["reason"], "secret_in_file");
}
