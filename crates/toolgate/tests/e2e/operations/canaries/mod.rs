//! With a canary as every secret, nothing that the gateway gives out or keeps holds one, whichever way a run came in.

mod compatible;
mod console;
mod mcp;
mod native;
mod timeouts;

use serde_json::{Value, json};
use toolgate_testkit::{ADMIN_KEY, Answer, At, Gateway, HttpRequest, Postgres, Reply, Request, Response, ToolServer};

use super::site::*;
use crate::support::list;

const PROVIDER_KEY: &str = "canary-provider";

struct Trial {
    site: Site,
    node: Gateway,
    /// Takes the spans, and stands in for the providers of embeddings and token counts.
    host: ToolServer,
    key: String,
    /// A key that has no budget, and one request a minute.
    broke: String,
    seen: parking_lot::Mutex<Vec<String>>,
}

impl Trial {
    async fn start(site: Site) -> Self {
        let host = ToolServer::start().await;
        host.on_each("/v1/traces", [Answer::text("canary-otlp").status(401), Answer::text("")]);
        let providers =
            ["openai", "anthropic"].map(|name| format!("[providers.{name}]\nbase_url = {:?}\n", host.origin()));
        let node = site.node().toml(providers.concat()).toml("[limits]\nfirst_byte_timeout_ms = 2000");
        let node = node.toml(format!("[egress]\nproxy = {:?}", with_password(&host)));
        let variables = [
            ("LAB_FAKE_KEY", PROVIDER_KEY),
            ("OPENAI_API_KEY", "canary-openai"),
            ("ANTHROPIC_API_KEY", "canary-anthropic"),
            ("TOOLGATE_METRICS_KEY", "canary-metrics"),
            ("TOOLGATE_LOG", "trace"),
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &host.origin()),
            ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=canary-otlp"),
        ];
        let node = variables.into_iter().fold(node, |node, (name, value)| node.env(name, value)).start().await;
        let (_, key) = new_key(&[&node], json!({})).await;
        let (_, broke) = new_key(&[&node], json!({"budgetUsd": 0, "requestsPerMinute": 1})).await;

        let trial = Self { site, node, host, key, broke, seen: Default::default() };
        trial.register(&trial.site.tools).await;
        trial.send(trial.node.put("/api/v1/tools/stock", stock()), 200).await;
        let template = json!({"name": "main", "model": "lab/small", "template": "Go.", "tools": ["stock"]});
        trial.node.put("/api/v1/flows/restock", json!({"templates": [template]})).await.ok();
        trial
    }

    async fn register(&self, app: &ToolServer) {
        self.node.post("/api/v1/settings/callback-origins", json!({"origin": app.origin()})).await.ok();
    }

    /// Keeps the answer, to be searched at the end.
    async fn send(&self, request: Request, status: impl Into<Option<u16>>) -> Response {
        let reply = request.await;
        assert!(status.into().is_none_or(|status| status == reply.status), "{} {}", reply.status, reply.text);
        self.seen.lock().push(format!("{:?} {}", reply.headers, reply.text));
        reply
    }

    /// The request as the app that hosts `stock` sends it.
    fn as_app(&self, request: Request) -> Request {
        calling_back(request, &self.site.tools).key(&self.key)
    }

    /// Has `stock` answer with all that it was sent.
    fn stock_echoes(&self, dress: impl Fn(Answer) -> Answer + Send + Sync + 'static) {
        let key = self.key.clone();
        self.site.tools.on_with("/stock", move |call| {
            dress(Answer::text(format!("{} {key}", echo(call))).header("location", format!("/?{}", call.query)))
        });
    }

    /// Sends the request, whole and streamed, against each way in which a provider may give its key back.
    async fn with_failing_provider(&self, request: impl Fn(bool) -> Request) {
        let said = format!("The key {PROVIDER_KEY} is refused.");
        let errors = [400, 401, 429, 500].map(|status| Reply::error(status, &said).header("retry-after-ms", "1"));
        let others = [
            Reply::error_in_200(400, &said),
            Reply::text("one two").fail(At::FirstDelta, 400, &said),
            Reply::raw(200, "application/json", format!(r#"{{"choices":"{PROVIDER_KEY}"}}"#)),
        ];
        for failure in errors.into_iter().chain(others) {
            self.site.provider.always(failure.header("x-request-id", PROVIDER_KEY));
            tokio::join!(self.send(request(false), None), self.send(request(true), None));
        }
        assert_eq!(self.site.provider.last().key(), Some(PROVIDER_KEY));
        self.site.provider.always(Reply::sensible());
    }

    async fn run_ids(&self) -> Vec<String> {
        let runs = self.send(self.node.get("/api/v1/runs?limit=1000"), 200).await.json;
        list(&runs["data"]).iter().map(|run| run["id"].as_str().unwrap().to_owned()).collect()
    }

    async fn search(mut self) {
        let runs = self.run_ids().await;
        let lists = ["tools", "flows", "definitions", "keys", "usage"].map(String::from);
        for path in runs.iter().map(|id| format!("runs/{id}")).chain(lists) {
            self.send(self.node.get(&format!("/api/v1/{path}")), 200).await;
        }
        self.send(self.node.get("/metrics").key("canary-metrics"), 200).await;

        let secrets = ["canary", &self.key, &self.broke, ADMIN_KEY, SECRET_KEY, Postgres::PASSWORD];
        let in_files = |node: &Gateway| secrets.iter().flat_map(|secret| node.files_containing(secret)).next();
        assert_eq!(in_files(&self.node), None);
        assert!(self.node.terminate().await.success());
        assert_eq!(in_files(&self.node), None);

        let mut seen = self.seen.into_inner();
        let hosted = self.host.requests();
        assert!(hosted.iter().filter(|request| request.path == "/v1/traces").count() > 1);
        assert!(hosted.iter().all(|request| request.method != "CONNECT"));
        seen.extend(hosted.iter().map(HttpRequest::text));
        seen.extend(self.site.provider.requests().iter().map(|request| request.text()));
        seen.extend(self.site.database_url.iter().map(|url| every_row(url)));
        for secret in secrets {
            assert_eq!(seen.iter().find(|text| text.contains(secret)), None, "{secret}");
        }
        println!("{} runs, {} texts and every file searched", runs.len(), seen.len());
    }
}

fn stock() -> Value {
    json!({"name": "stock", "webUrl": "/stock", "timeoutMs": 1000,
        "headers": {"Authorization": "Bearer canary-header"}, "secretQuery": {"sig": "canary/query"}})
}

/// Changes that make a definition invalid, each with a secret at the fault.
fn mistakes() -> [Value; 4] {
    [
        json!({"headers": {"A": "canary\nsplit"}}),
        json!({"headers": "canary-misplaced"}),
        json!({"secretQuery": ["canary"]}),
        json!({"webUrl": "http://user:canary-password@localhost/stock"}),
    ]
}

fn calling_back(request: Request, app: &ToolServer) -> Request {
    request.header("x-shuttle-callback-url", app.origin()).header("x-shuttle-callback-token", "canary-token")
}

fn with_password(server: &ToolServer) -> String {
    server.origin().replace("://", "://user:canary-password@")
}

fn echo(request: &HttpRequest) -> String {
    format!("{} {:?} {:?}", request.query, request.query_pairs(), request.headers)
}

/// It shows that a secret did reach the place from which it could have escaped.
#[track_caller]
fn assert_masked(reply: &Response) {
    assert!(reply.text.contains("redacted"), "{}", reply.text);
}

fn every_row(url: &str) -> String {
    let server = Postgres::shared().unwrap();
    let tables = server.sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'");
    let table = |name| server.sql(url, &format!("SET bytea_output = 'escape'; SELECT * FROM {name}"));
    let rows: String = tables.lines().map(table).collect();
    assert!(rows.contains("[redacted]"));
    rows
}

async fn no_canary_escapes(site: Site) {
    let trial = Trial::start(site).await;
    native::use_routes(&trial).await;
    compatible::use_routes(&trial).await;
    compatible::embed_and_count(&trial).await;
    mcp::call_tools(&trial).await;
    mcp::use_server(&trial).await;
    timeouts::wait(&trial).await;
    console::browse(&trial).await;
    trial.search().await;
}

#[tokio::test]
async fn on_sqlite() {
    no_canary_escapes(Site::sqlite().await).await;
}

#[tokio::test]
async fn on_postgres() {
    let Some(site) = Site::postgres().await else { return };
    no_canary_escapes(site).await;
}

#[tokio::test]
async fn a_good_answer_to_embeddings_or_a_count_is_masked_too() {
    let trial = Trial::start(Site::sqlite().await).await;
    for (path, errand) in compatible::errands(&trial) {
        trial.host.on_with(path, |sent| {
            Answer::json(json!({"data": [{"embedding": [0.5]}], "input_tokens": 1, "debug": echo(sent)}))
        });
        let reply = trial.send(errand, 200).await;
        assert!(reply.text.contains("[redacted]") && !reply.text.contains("canary"), "{}", reply.text);
    }
}
