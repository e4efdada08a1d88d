//! A call through a tunnel is like any other, on one node and across two.

use futures_util::future::join_all;
use tokio::time::Instant;

use super::*;
use crate::mcp::{Remote, STATEFUL, STATELESS};

/// On PostgreSQL the listener is connected to another node than the one that runs the flows.
struct Desk {
    site: Site,
    node: Gateway,
    other_node: Option<Gateway>,
}

impl Desk {
    async fn open(site: Site) -> Self {
        let node = site.node().start().await;
        let other_node = if site.database_url.is_some() { Some(site.node().start().await) } else { None };
        define(&node).await;
        Self { site, node, other_node }
    }

    fn entrance(&self) -> String {
        self.other_node.as_ref().unwrap_or(&self.node).origin()
    }

    async fn listen(&self) -> Process {
        listen(&self.entrance(), ADMIN_KEY, &self.site.tools).await
    }

    async fn call(&self, flow: &str) -> Value {
        call_of(run(&self.node.origin(), flow)).await
    }

    async fn failure(&self, flow: &str) -> Value {
        self.call(flow).await["failure"]["reason"].take()
    }
}

macro_rules! on_one_node_and_across_two {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use super::{Desk, Site};

            #[tokio::test]
            async fn on_one_node() {
                super::$test(Desk::open(Site::sqlite().await).await).await;
            }

            #[tokio::test]
            async fn across_two() {
                let Some(site) = Site::postgres().await else { return };
                super::$test(Desk::open(site).await).await;
            }
        }
    )*};
}

on_one_node_and_across_two!(the_usual_rules_hold, large_bodies_and_mcp_pass, a_lost_listener_fails_calls_truthfully);

async fn the_usual_rules_hold(desk: Desk) {
    let (listener, app) = (desk.listen().await, &desk.site.tools);
    let run = run(&desk.node.origin(), "lookup").await.ok();
    let (call, id) = (&run["toolCalls"][0], run["id"].as_str().unwrap());
    assert_eq!([&call["targetUrl"], &call["originSource"]], ["tunnel://ada/lookup?order=o-1", "callerSupplied"]);
    assert_eq!((&call["result"], app.last().header("x-tool-token")), (&json!("in stock"), Some(TOKEN)));
    listener.says("lookup  GET /lookup?order=o-1  200  ").await;
    assert!(listener.output().contains(id) && !listener.output().contains(TOKEN));
    assert!(desk.node.get(&format!("/console/runs/{id}")).await.text.contains("through a tunnel"));
    assert!(desk.node.get("/console/settings/tunnels").await.text.contains(&app.origin()));

    // Even an exact entry earns a tunnel no stored secret.
    desk.node.put("/api/v1/settings/callback-origins", json!({"origins": ["tunnel://ada"]})).await.ok();
    define_tool(&desk.node, "refund", json!({"method": "POST", "headers": {"X-Key": "a-stored-secret"}})).await;
    app.on("/refund", Answer::text(format!("Refunded for {TOKEN}")));
    let call = desk.call("refund").await;
    assert_eq!((app.last().json.clone(), app.last().header("x-key")), (json!({"order": "o-1"}), None));
    assert_eq!(call["withheldHeaders"], json!(["X-Key"]));
    assert!(call["result"].as_str().is_some_and(|said| said.starts_with("Refunded") && !said.contains(TOKEN)));
    assert!(desk.node.files_containing(TOKEN).is_empty());

    app.on("/refund", Answer::disconnect());
    let before = app.count();
    assert_eq!((desk.failure("refund").await, app.count()), (json!("outcome_unknown"), before + 1));
    app.on("/lookup", Answer::text("x".repeat(3 << 20)));
    assert_eq!(desk.failure("lookup").await, "response_too_large");

    // All of them reach the app before any is answered.
    app.on("/refund", Answer::text("late").delay(Duration::from_secs(25)));
    let before = app.count();
    tokio::select! {
        _ = join_all((0..20).map(|_| desk.call("refund"))) => panic!("the calls did not run side by side"),
        _ = app.wait_for(before + 20) => {}
    }
}

async fn large_bodies_and_mcp_pass(desk: Desk) {
    let listener = desk.listen().await;
    let text: String = (0..130_000).map(|number| format!("{number} ")).collect();
    define_tool(&desk.node, "refund", json!({"method": "POST", "body": {"note": text}, "maxResultBytes": 1 << 20}))
        .await;
    desk.site.tools.on("/refund", Answer::text(text.clone()));
    let run = run(&desk.node.origin(), "refund").await.ok();
    let result = list(&run["messages"]).iter().find_map(|message| message.get("result")).unwrap();
    assert!(result["content"] == text && desk.site.tools.last().json["note"] == text);
    drop(listener);

    for version in [STATELESS, STATEFUL] {
        let remote = Remote::start(version).await;
        let mut listener = listen(&desk.entrance(), ADMIN_KEY, &remote.http).await;
        define_tool(
            &desk.node,
            "search",
            json!({"toolType": "mcp", "webUrl": "/mcp", "publicHeaders": {"X-Of": version}}),
        )
        .await;
        assert_eq!(desk.call("search").await["result"], "three results");
        listener.interrupt();
        assert_eq!(listener.exit_code().await, Some(0));
    }
}

async fn a_lost_listener_fails_calls_truthfully(desk: Desk) {
    let app = &desk.site.tools;
    assert_eq!(desk.failure("refund").await, "tunnel_offline");
    define_tool(&desk.node, "hasty", json!({"method": "POST", "timeoutMs": 2000})).await;
    assert_eq!(desk.failure("hasty").await, "tunnel_offline");

    // Ctrl-C lets a call finish.
    app.on("/refund", Answer::text("done").delay(Duration::from_secs(1)));
    let mut listener = desk.listen().await;
    let (call, ()) = tokio::join!(desk.call("refund"), async {
        app.wait_for(1).await;
        listener.interrupt();
    });
    assert_eq!((&call["result"], listener.exit_code().await), (&json!("done"), Some(0)));

    // A listener that is killed does not, and its successor is not given the call again.
    app.on("/refund", Answer::text("late").delay(Duration::from_secs(25)));
    let listener = desk.listen().await;
    let (failure, _successor) = tokio::join!(desk.failure("refund"), async {
        app.wait_for(2).await;
        drop(listener);
        desk.listen().await
    });
    assert_eq!((failure, app.count()), (json!("outcome_unknown"), 2));
}

#[tokio::test]
async fn the_listener_says_what_is_wrong() {
    let node = gateway().start().await;
    define(&node).await;
    node.put("/api/v1/settings/callback-origins", json!({"origins": ["ada", "localhost"]})).await.ok();
    // Bound but not listening, so that it refuses connections and nothing else can take the port.
    let app = tokio::net::TcpSocket::new_v4().unwrap();
    app.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = app.local_addr().unwrap().port();
    let listener = start_listener(&node.origin(), ADMIN_KEY, &format!("127.0.0.1:{port}"));
    listener.says("tunnel://ada is not registered").await;
    assert_eq!(call_of(run(&node.origin(), "refund")).await["failure"]["reason"], "callback_origin_not_allowed");

    node.post("/api/v1/settings/callback-origins", json!({"origin": "tunnel://ada"})).await.ok();
    listener.says("is registered now").await;
    assert_eq!(call_of(run(&node.origin(), "refund")).await["failure"]["reason"], "connection_failed");
    listener.says("Start the app").await;

    let direct = node.post("/api/v1/flows/lookup/runs", json!({}));
    let blocked = call_of(direct.header("x-shuttle-callback-url", format!("http://localhost:{port}"))).await;
    assert_eq!(blocked["failure"]["reason"], "address_blocked");
    assert!(blocked["failure"]["message"].as_str().unwrap().contains("toolgate listen"));
}

#[tokio::test]
async fn an_approved_call_goes_through_the_tunnel() {
    let desk = Desk::open(Site::sqlite().await).await;
    define_tool(&desk.node, "refund", json!({"method": "POST", "approval": "caller"})).await;
    let waiting = run(&desk.node.origin(), "refund").await.expect_status(202);
    let path = format!("/api/v1/runs/{}", waiting["id"].as_str().unwrap());
    let _listener = desk.listen().await;
    let decision = format!("{path}/calls/{}/decision", waiting["waitingFor"][0]["callId"].as_str().unwrap());
    desk.node.post(&decision, json!({"approve": true})).await.ok();
    until("the run to succeed", async || desk.node.get(&path).await.ok()["status"] == "Succeeded").await;
    assert_eq!(desk.site.tools.last().header("x-tool-token"), Some(TOKEN));
}

#[tokio::test]
#[ignore = "a measurement, for docs/tunnels.md"]
async fn the_time_that_a_tunnel_adds() {
    for (name, site) in [("one node", Some(Site::sqlite().await)), ("two nodes", Site::postgres().await)] {
        let Some(site) = site else { continue };
        let desk = Desk::open(site).await;
        define_tool(&desk.node, "direct", json!({"webUrl": desk.site.tools.url("/direct")})).await;
        let (_listener, mut times) = (desk.listen().await, [Vec::new(), Vec::new()]);
        for _ in 0..500 {
            for (flow, times) in ["direct", "lookup"].into_iter().zip(&mut times) {
                let started = Instant::now();
                assert_eq!(desk.call(flow).await["result"], "in stock");
                times.push(started.elapsed());
            }
        }
        let [direct, tunnelled] = times.map(|mut times| *times.select_nth_unstable(250).1);
        println!("{name}: the median run takes {direct:.2?} with a direct call, and {tunnelled:.2?} through a tunnel");
    }
}
