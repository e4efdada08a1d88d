//! What the pages show of runs.

use serde_json::{Value, json};
use toolgate_testkit::{Answer, FakeProvider, Gateway, Host, Reply, Request, ToolServer};

use super::{ORIGINS, assert_shows, between, html};
use crate::support::gateway;

const BADGES: [&str; 3] = ["tool definition", "environment binding", "caller-supplied origin"];

fn generate(gateway: &Gateway, fields: Value) -> Request {
    let mut body = json!({"model": "builtin/probe", "messages": [{"type": "user", "value": "Go."}]});
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    gateway.post("/api/v1/generate", body)
}

/// The path of the run's page.
async fn run(request: Request) -> String {
    format!("/console/runs/{}", request.await.header("x-request-id").unwrap())
}

#[tokio::test]
async fn a_run_shows_only_its_own_badges_and_how_to_fix_a_refused_origin() {
    let (gateway, app, vendor) = tokio::join!(gateway().dev().start(), ToolServer::start(), ToolServer::start());
    app.on("/x", Answer::text("from the app"));
    vendor.on("/x", Answer::text("from the vendor"));
    gateway.put("/api/v1/settings/callback-origins", json!({"origins": [app.origin()]})).await.ok();
    let bound = json!({"webUrl": "/x", "environmentOverrides": {"staging": {"webUrl": vendor.url("/x")}}});
    let call = |origin: String| {
        run(generate(&gateway, json!({"serverTools": ["t"], "environment": "staging"}))
            .header("x-shuttle-callback-url", origin))
    };
    let tools = [(json!({"webUrl": vendor.url("/x")}), &vendor), (bound, &vendor), (json!({"webUrl": "/x"}), &app)];
    for ((tool, server), badge) in tools.into_iter().zip(BADGES) {
        gateway.put("/api/v1/tools/t", tool).await.ok();
        let page = html(&gateway, &call(app.origin()).await).await;
        assert_shows(&page, &[&server.url("/x"), "HTTP 200", "from the "]);
        assert_eq!(BADGES.map(|words| page.matches(words).count()), BADGES.map(|words| usize::from(words == badge)));
    }

    let refused = call(vendor.origin()).await;
    let page = html(&gateway, &refused).await;
    assert!(between(&page, r#"class="remedy""#, "</p>").contains(ORIGINS));
    assert!(!BADGES.iter().any(|words| page.contains(words)));

    let listed = async |query: &str| html(&gateway, &format!("/console/runs?{query}")).await;
    let degraded = listed("status=Degraded&flow=&since=2020-01-01T09:00").await;
    assert_shows(&degraded, &[&refused, "callback_origin_not_allowed", r#"value="2020-01-01T09:00:00""#]);
    assert_eq!(degraded.matches("row-link").count(), 1);
    assert_eq!(listed("originSource=toolDefinition").await.matches("row-link").count(), 1);
    let older = between(&listed("limit=3").await, r#"rel="next" href="/console/runs?"#, "\"").replace("&#38;", "&");
    assert_eq!(listed(&older).await.matches("row-link").count(), 1);
    assert_eq!(gateway.get("/console/runs?status=Fine").await.status, 400);

    let pasted = gateway.get(&format!("/console/find?id=run_id%3D%22{}%22,", &refused["/console/runs/".len()..])).await;
    assert_eq!(pasted.header("location"), Some(&*refused));
    assert_eq!(gateway.get("/console/runs/run_absent").await.status, 404);
}

#[tokio::test]
async fn the_timeline_has_retries_fallbacks_and_child_runs_in_order() {
    let down = FakeProvider::start(Host::Anthropic).await;
    down.always(Reply::error(503, "Down for a moment.").header("retry-after", "0"));
    let gateway = gateway().provider(&down).start().await;
    let flow = json!({"templates": [{"name": "main", "model": "builtin/probe", "template": "Help."}]});
    gateway.put("/api/v1/flows/helper", flow).await.ok();
    gateway.put("/api/v1/tools/delegate", json!({"toolType": "agent", "flow": "helper"})).await.ok();

    let request = json!({"model": down.model(), "fallbacks": ["builtin/probe"], "serverTools": ["delegate"]});
    let page = html(&gateway, &run(generate(&gateway, request)).await).await;
    let mut rest = between(&page, r#"class="timeline""#, "</ol>");
    for step in ["provider_unavailable", ">fallback<", "delegate", "child run", "depth-1", "builtin/probe", "depth-0"] {
        rest = rest.split_once(step).unwrap_or_else(|| panic!("no {step} in {rest}")).1;
    }

    // Only a model with no fallback is tried again.
    assert_shows(&html(&gateway, &run(generate(&gateway, json!({"model": down.model()}))).await).await, &[">retry<"]);
}

#[tokio::test]
async fn usage_charts_the_busiest_and_sums_the_rest() {
    let gateway = gateway().start().await;
    for customer in ["a", "a", "a", "b", "c", "d", "e", "f", "g", "h"] {
        generate(&gateway, json!({"customerId": customer})).await.ok();
    }
    for (query, all) in
        [("by=customer", "all others"), ("by=customer&range=30d", "all others"), ("by=key", "TOOLGATE_ADMIN_KEY")]
    {
        let page = html(&gateway, &format!("/console/usage?{query}")).await;
        let chart = between(&page, "<svg", "</svg>");
        let counts = chart.split("<title>").skip(1).map(|tip| between(tip, ": ", "<").parse::<u32>().unwrap());
        assert_eq!(counts.sum::<u32>(), 10, "{chart}");
        assert_shows(chart, &[all]);
    }
}

#[tokio::test]
async fn every_page_shows_markup_as_text_and_no_secret_under_a_strict_policy() {
    const MARKUP: &str = "\"'></textarea></pre></title><marquee>";
    const SECRETS: [&str; 2] = ["stored-secret-value", "callback-token-value"];
    let (model, server) = tokio::join!(FakeProvider::start(Host::Anthropic), ToolServer::start());
    model.script([Reply::call("t", json!({"q": MARKUP})).and_call(MARKUP, "{}"), Reply::text(MARKUP)]);
    server.on("/x", Answer::text(format!("{MARKUP} {SECRETS:?}")).status(400));
    let gateway = gateway().provider(&model).dev().start().await;
    let tool = json!({"webUrl": server.url("/x"), "description": MARKUP, "headers": {"X-Key": SECRETS[0]}, "publicHeaders": {"X-A": MARKUP}});
    gateway.put("/api/v1/tools/t", tool).await.ok();
    let template =
        json!({"name": "main", "model": model.model(), "systemPrompt": MARKUP, "template": MARKUP, "tools": ["t"]});
    gateway.put("/api/v1/flows/f", json!({"title": MARKUP, "templates": [template]})).await.ok();
    gateway.post("/api/v1/keys", json!({"name": MARKUP, "models": [MARKUP]})).await.ok();
    let request = gateway.post("/api/v1/flows/f/runs", json!({"tags": [MARKUP], "customerId": MARKUP}));
    let run =
        run(request.header("x-shuttle-callback-url", server.origin()).header("x-shuttle-callback-token", SECRETS[1]))
            .await;

    let encoded = &serde_urlencoded::to_string([("", MARKUP)]).unwrap()[1..];
    let pages = "runs runs?tag=@ runs/@ tools tools/t?origin=@ flows flows/f flows/f/edit playground?model=@ models?q=@ \
                 usage?by=customer settings/keys sign-in?next=/console/@";
    let with_markup = pages.split(' ').map(|page| (format!("/console/{}", page.replace('@', encoded)), true));
    let others = "new/tool new/flow playground settings/environments settings/callback-origins absent".split(' ');
    for (path, has_markup) in
        with_markup.chain([(run, true)]).chain(others.map(|page| (format!("/console/{page}"), false)))
    {
        let page = gateway.get(&path).await;
        assert_eq!(page.text.contains("&#60;marquee&#62;"), has_markup, "{path}: {}", page.text);
        for forbidden in ["<marquee", "<style", " style=", "<script>", "src=\"http", SECRETS[0], SECRETS[1]] {
            assert!(!page.text.contains(forbidden), "{forbidden} in {path}");
        }
        let policy = page.header("content-security-policy").unwrap();
        assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe") && !policy.contains('*'));
        assert_eq!(page.header("cache-control"), Some("no-store"));
    }
}
