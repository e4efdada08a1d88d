//! Which form a file reaches a model in, and which files are refused.

use toolgate_testkit::Reply;

use super::*;

/// Each kind of file, and what a model that gets it as text must be able to read.
const KINDS: [(&str, &str); 7] = [
    ("page.pdf", "The left column ends."),
    ("square.png", "A blue square."),
    ("report.docx", "# Quarterly report"),
    ("deck.pptx", "Slide 1"),
    ("ledger.xlsx", "| Möwe | 1 Mar 2026 |"),
    ("prices.csv", "| tea | 1,50 |"),
    ("sources/page.html", "# Ferries"),
];

#[tokio::test]
async fn every_kind_of_file_reaches_every_provider() {
    let eyes = FakeProvider::start(Host::Compatible).await;
    eyes.always(Reply::text("A blue square."));
    let documents = KINDS.map(|(name, _)| document(name));
    let in_result = json!([
        {"type": "user", "value": "Fetch them."},
        {"type": "toolCall", "call": {"id": "call_1", "name": "fetch", "arguments": "{}"}},
        {"type": "toolResult", "result": {"id": "call_1", "name": "fetch", "content": "Here.", "documents": documents}},
    ]);
    // The two Vertex hosts go by one name, so they need a gateway each.
    let others: Vec<_> = Host::ALL.into_iter().filter(|host| *host != Host::VertexClaude).collect();
    for hosts in [others, vec![Host::VertexClaude]] {
        let mut fakes = Vec::new();
        for host in hosts {
            fakes.push(FakeProvider::start(host).await);
        }
        let builder = gateway().provider_as("eyes", &eyes).toml("[files]\nvision_model = \"eyes/small\"\n");
        let gateway = fakes.iter().fold(builder, GatewayBuilder::provider).start().await;
        for fake in &fakes {
            for messages in [&json!([user(&documents)]), &in_result] {
                let body = json!({"model": fake.model(), "messages": messages, "tools": [{"name": "fetch"}]});
                let reply = gateway.post("/api/v1/generate", body).await.ok();
                let seen = fake.last().transcript;
                for (name, text) in KINDS {
                    let native = seen.files().iter().any(|file| file.data == fixture(name));
                    let converted = seen.mentions(text) && warnings(&reply, "file_converted").contains(name);
                    assert!(native != converted, "{name} on {:?}: {reply}", fake.host());
                }
            }
            fake.assert_none_refused();
        }
    }
    eyes.assert_none_refused();
}

#[tokio::test]
async fn processing_decides_between_the_file_and_its_text() {
    let claude = FakeProvider::start(Host::Anthropic).await;
    let (blind, builder) = with_blind_model().await;
    let gateway = builder.provider(&claude).start().await;
    let mut pdf = document("report.pdf");
    pdf["mediaType"] = json!("Application/Octet-Stream");

    let reply = ask(&gateway, &claude.model(), &[processed(pdf.clone(), "none")]).await.ok();
    assert_eq!(claude.last().transcript.files()[0].media_type, "application/pdf");
    assert_eq!(reply["warnings"], json!([]));
    let kept = &record(&gateway, &reply).await["input"][0]["documents"][0]["source"];
    assert_eq!((&kept["type"], &kept["size"]), (&json!("digest"), &json!(fixture("report.pdf").len())));

    let reply = ask(&gateway, &claude.model(), &[processed(pdf.clone(), "pdf-text")]).await.ok();
    assert!(claude.last().transcript.files().is_empty() && claude.last().transcript.mentions("--- Page 2 ---"));
    assert_eq!(warnings(&reply, "file_content_omitted"), "`report.pdf`: 1 image left out.");

    let reply = ask(&gateway, &claude.model(), &[document("restricted.pdf")]).await.ok();
    assert!(claude.last().transcript.mentions("[Page 2 could not be read"));
    assert!(warnings(&reply, "file_pages_unread").contains("page 2"));

    let note = json!({"name": "note.pdf", "source": {"type": "text", "text": "Already \"text\"."}});
    assert_eq!(ask(&gateway, BLIND, &[note]).await.ok()["warnings"], json!([]));
    assert!(blind.last().transcript.mentions("Already \"text\"."));

    ask(&gateway, "builtin/probe", &[pdf, file("blob.bin", [0, 1, 2])]).await.ok();
    let listed = gateway.get("/api/v1/processors").await.ok();
    let unavailable: Vec<_> = listed["data"].as_array().unwrap().iter().filter(|p| p["available"] == false).collect();
    assert_eq!((listed["data"].as_array().unwrap().len(), unavailable.len()), (8, 1));
    assert_eq!(unavailable[0]["name"], "vision");
}

#[tokio::test]
async fn a_file_that_cannot_be_used_is_refused_by_name() {
    let claude = FakeProvider::start(Host::Anthropic).await;
    let (blind, builder) = with_blind_model().await;
    let gateway = builder.provider(&claude).toml("[files]\noutput_bytes = 10000\n").start().await;
    let (sighted, pdf) = (claude.model(), || document("report.pdf"));
    let cases = [
        (BLIND, processed(pdf(), "none"), "file_unsupported", "does not read application/pdf"),
        (BLIND, processed(pdf(), "docx-markdown"), "file_unsupported", "docx-markdown"),
        (BLIND, processed(pdf(), "ocr"), "invalid_request", "pdf-text"),
        (BLIND, document("scanned.pdf"), "file_unreadable", "vision_model"),
        (BLIND, document("square.png"), "file_unreadable", "vision_model"),
        (BLIND, file("blob.bin", [0, 1, 2]), "file_unsupported", "no processor"),
        (BLIND, file("latin.txt", b"caf\xE9"), "file_unreadable", "encoding"),
        (BLIND, file("empty.txt", ""), "file_unreadable", "no text"),
        (BLIND, file("long.csv", "a,b\n".repeat(2000)), "file_unreadable", "too large"),
        (BLIND, json!({"name": "a.txt", "source": {"type": "base64", "data": "?!"}}), "file_unreadable", "base64"),
        (&sighted, document("password.pdf"), "file_unreadable", "encrypted"),
        (&sighted, file("cut.pdf", &fixture("report.pdf")[..9000]), "file_unreadable", "corrupt"),
        (&sighted, file("cut.png", &fixture("square.png")[..40]), "file_unreadable", "corrupt"),
    ];
    for (model, document, reason, cause) in cases {
        let name = document["name"].as_str().unwrap().to_owned();
        assert_refused(&ask(&gateway, model, &[document]).await, reason, &[&name, cause]);
    }
    assert_eq!(blind.count() + claude.count(), 0);
}

#[tokio::test]
async fn a_models_limits_fall_on_the_later_files() {
    let (claude, bedrock) = (FakeProvider::start(Host::Anthropic).await, FakeProvider::start(Host::Bedrock).await);
    let few_pages = format!("[models.\"{}\"]\nquirks.files.maxPdfPages = 3\n", claude.model());
    let gateway = gateway().provider(&claude).provider(&bedrock).toml(few_pages).start().await;

    let reply = ask(&gateway, &claude.model(), &[document("report.pdf"), document("page.pdf")]).await.ok();
    assert_eq!(claude.last().transcript.files().len(), 1);
    assert!(warnings(&reply, "file_converted").starts_with("`page.pdf`"), "{reply}");

    for (count, width) in [(20, 2100), (21, 2000)] {
        ask(&gateway, &claude.model(), &vec![file("strip.bmp", bitmap(2100)); count]).await.ok();
        let png = &claude.last().transcript.files()[0];
        assert_eq!((png.media_type.as_str(), &png.data[16..20]), ("image/png", &u32::to_be_bytes(width)[..]));
    }

    let messages = json!([user(&vec![document("page.pdf"); 6]), {"type": "content", "value": "Yes."}, user(&[document("page.pdf")])]);
    gateway.post("/api/v1/generate", json!({"model": bedrock.model(), "messages": messages})).await.ok();
    assert_eq!(bedrock.last().transcript.files().len(), 5 + 1);
    assert_refused(
        &ask(&gateway, &bedrock.model(), &vec![document("square.png"); 21]).await,
        "file_unreadable",
        &["20 images"],
    );
}

#[tokio::test]
async fn a_fallback_gets_the_files_afresh() {
    let claude = FakeProvider::start(Host::Anthropic).await;
    claude.always(Reply::error(503, "down"));
    let (blind, builder) = with_blind_model().await;
    let gateway = builder.provider(&claude).toml("[limits]\nprovider_retries = 0\n").start().await;
    let with = |name| json!({"model": claude.model(), "fallbacks": [BLIND], "messages": [user(&[document(name)])]});

    gateway.post("/api/v1/generate", with("page.pdf")).await.ok();
    assert_eq!(claude.last().transcript.files().len(), 1);
    assert!(blind.last().transcript.mentions("The left column ends."));

    let error = gateway.post("/api/v1/generate", with("square.png")).await.expect_status(502);
    assert!(error["message"].as_str().unwrap().contains("could not take over"), "{error}");
}

#[tokio::test]
async fn an_uncertain_layout_is_told_to_the_caller_and_the_model() {
    let (blind, builder) = with_blind_model().await;
    let gateway = builder.start().await;
    let reply = ask(&gateway, BLIND, &[document("small/staggered.pdf")]).await.ok();
    assert!(warnings(&reply, "file_layout_uncertain").contains("1 page of uncertain layout"));
    assert_eq!(warnings(&reply, "file_content_omitted"), "");
    assert!(blind.last().transcript.mentions("[The layout of this page is uncertain"));
}
