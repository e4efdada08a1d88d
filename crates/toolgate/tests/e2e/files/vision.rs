//! A configured model reads for one that cannot.

use toolgate_testkit::{Finish, Reply};

use super::*;

async fn with_vision() -> (FakeProvider, FakeProvider, Gateway) {
    let eyes = FakeProvider::start(Host::Anthropic).await;
    let (blind, builder) = with_blind_model().await;
    let builder = builder.provider(&eyes).toml(format!("[files]\nvision_model = \"{}\"\n", eyes.model()));
    (eyes, blind, builder.start().await)
}

#[tokio::test]
async fn a_reading_is_retried_charged_and_made_once() {
    let (eyes, blind, gateway) = with_vision().await;
    eyes.script([
        Reply::error(503, "busy"),
        Reply::text("A blue square.").delay(std::time::Duration::from_millis(100)),
    ]);
    let square = [document("square.png")];
    let (first, second) = tokio::join!(ask(&gateway, BLIND, &square), ask(&gateway, BLIND, &square));
    assert_eq!(eyes.count(), 2);
    assert!(blind.requests().iter().all(|seen| seen.transcript.mentions("A blue square.")));

    let mut runs = [record(&gateway, &first.ok()).await, record(&gateway, &second.ok()).await];
    runs.sort_by_key(|run| run["responses"].as_array().unwrap().len());
    let [free, charged] = runs;
    let models: Vec<_> = charged["responses"].as_array().unwrap().iter().map(|attempt| &attempt["model"]).collect();
    assert_eq!(models, [&eyes.model(), &eyes.model(), BLIND]);
    assert!(charged["usage"]["inputTokens"].as_u64() > free["usage"]["inputTokens"].as_u64());
}

#[tokio::test]
async fn scanned_pages_are_read_into_their_places() {
    let (eyes, blind, gateway) = with_vision().await;
    eyes.script([Reply::text("The second page."), Reply::text("Half of").finish(Finish::MaxTokens)]);

    let reply = ask(&gateway, BLIND, &[document("partly-scanned.pdf")]).await.ok();
    let seen = blind.last().transcript;
    assert!(seen.mentions("A typed cover letter.") && !seen.mentions("could not be read"));
    assert!(seen.mentions("--- Page 2 ---\n\n[As read by a vision model:]\nThe second page."));
    assert_eq!(warnings(&reply, "file_pages_unread"), "");
    assert_eq!(eyes.last().transcript.files()[0].media_type, "image/jpeg");

    let scan = [document("scanned.pdf")];
    assert_refused(&ask(&gateway, BLIND, &scan).await, "file_unreadable", &["scanned.pdf", "broke off"]);
    eyes.push(Reply::text("All of it."));
    ask(&gateway, BLIND, &scan).await.ok();
    assert!(blind.last().transcript.mentions("--- Page 1 ---\n\n[As read by a vision model:]\nAll of it."));
}

#[tokio::test]
async fn a_vision_model_that_cannot_see_stops_the_start() {
    let (_blind, builder) = with_blind_model().await;
    let failure = builder.toml(format!("[files]\nvision_model = \"{BLIND}\"\n")).try_start().await.unwrap_err();
    assert!(failure.log.contains("reads no images"), "{}", failure.log);
}
