//! Everything that one work needs, started and warm: the upstream, Toolgate and its peers.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use toolgate_testkit::{Gateway, Host, Postgres};

use super::Options;
use super::client::Client;
use super::http::{self, Headers};
use super::load::{self, Expected, Step};
use super::peer::Peer;
use super::tls::TlsFront;
use super::upstream::Upstream;
use super::work::{Kind, TOOL_PATH, Work};
use crate::process::Process;
use crate::{Result, Rig};

const WARM_UP: Duration = Duration::from_millis(500);

/// Something to put under load, and the exchanges that together count as one reply.
pub struct Subject {
    pub name: String,
    pub port: u16,
    pub process: Option<Process>,
    pub steps: Arc<[Step]>,
}

pub struct Stage {
    pub title: String,
    toolgate: Subject,
    /// None for a peer that cannot do this work.
    peers: Vec<Option<(Subject, Peer)>>,
    /// What passed between Toolgate and the upstream for one reply.
    exchanges: Arc<[Step]>,
    gateway: Gateway,
    idle_memory: f64,
    upstream: Upstream,
    _tls: Option<TlsFront>,
}

impl Stage {
    pub async fn set(rig: &Rig, options: &Options, kind: Kind, connections: u16) -> Result<Self> {
        let mut work = Work::new(kind, options.seed)?;
        // Cohere's text ahead of a call is a plan, which reaches the caller as reasoning.
        if options.provider == Host::Cohere && !kind.is_flow() {
            work.answer.calls.clear();
        }
        let work = Arc::new(work);
        let upstream = Upstream::start(options.provider, work.clone()).await?;
        let tls = if options.tls { Some(TlsFront::start(&upstream).await?) } else { None };
        let (gateway, toolgate) = start_toolgate(rig, options, &work, &upstream, tls.as_ref()).await?;
        let idle_memory = Process(gateway.pid()).memory()?;
        load::run(&toolgate, 1, Duration::ZERO).await?;
        let exchanges = upstream.steps();
        let title = title(&work, &toolgate, &upstream);
        eprintln!("{title} (Toolgate is process {})", gateway.pid());
        load::run(&toolgate, connections, WARM_UP).await?;

        let mut peers = Vec::new();
        for name in &options.beside {
            let peer = Peer::start(rig, &options.peers, name, &upstream, options.provider.model()).await?;
            let steps = match &peer.model {
                None => exchanges.clone(),
                Some(model) => generation(options.client, &work, model, peer.headers.clone()),
            };
            let subject = Subject { name: name.clone(), port: peer.port, process: Some(peer.process()), steps };
            let tried = match &peer.model {
                Some(_) if kind.is_flow() => Err("it has no flows".into()),
                _ => load::run(&subject, connections, WARM_UP).await,
            };
            peers.push(tried.inspect_err(|cause| eprintln!("  {name} cannot: {cause}")).ok().map(|_| (subject, peer)));
        }
        Ok(Self { title, toolgate, peers, exchanges, gateway, idle_memory, upstream, _tls: tls })
    }

    /// The peers, then Toolgate.
    pub fn subjects(&self) -> Vec<Option<&Subject>> {
        self.peers.iter().map(|peer| Some(&peer.as_ref()?.0)).chain([Some(&self.toolgate)]).collect()
    }

    /// The upstream, with nothing in between.
    pub fn direct(&self) -> Subject {
        Subject { name: "direct".into(), port: self.upstream.port, process: None, steps: self.exchanges.clone() }
    }

    /// In MiB: the most that Toolgate has held, beyond what it held before the first request.
    pub fn added_memory(&self) -> Result<f64> {
        Ok(Process(self.gateway.pid()).peak_memory()? - self.idle_memory)
    }
}

async fn start_toolgate(
    rig: &Rig,
    options: &Options,
    work: &Work,
    upstream: &Upstream,
    tls: Option<&TlsFront>,
) -> Result<(Gateway, Subject)> {
    // OpenAI's own preset speaks either of its dialects, and brings the catalog's prices with it.
    let host = options.provider;
    let provider = if host == Host::OpenAiChat { Host::OpenAiResponses } else { host }.provider();
    let origin = tls.map_or_else(|| upstream.origin(), |front| front.origin.clone());
    let (dialect, base_url) = (host.dialect().name(), upstream.base_url(&origin));
    let config = format!(
        "egress.allow = ['127.0.0.0/8']
        providers.{provider} = {{ dialect = '{dialect}', base_url = '{base_url}', api_key_env = 'CANNED_KEY' }}"
    );
    let mut settings = rig.gateway().toml(config).env("CANNED_KEY", "key-of-the-canned-upstream");
    if let Some(front) = tls {
        settings = settings.env("SSL_CERT_FILE", front.certificate.path().display().to_string());
    }
    if options.postgres {
        let url = Postgres::shared().ok_or("--postgres needs PostgreSQL's server")?.new_database();
        settings = settings.env("TOOLGATE_DATABASE_URL", url).env("TOOLGATE_SECRET_KEY", "5e".repeat(32));
    }
    let gateway = if options.two_cores { rig.start_on_both_cores(settings).await } else { rig.start(settings).await }?;

    let (budget, rate) = options.limited_key.then_some((1_000_000, 10_000_000)).unzip();
    let grant = json!({"name": "load", "role": "run", "budgetUsd": budget, "requestsPerMinute": rate});
    let key = gateway.post("/api/v1/keys", grant).await.ok();
    let headers = vec![("authorization".to_owned(), format!("Bearer {}", key["key"].as_str().unwrap_or_default()))];
    let model = format!("{provider}/{}", host.model());
    let steps = match work.kind.is_flow() {
        true => flow(&gateway, work, &model, &upstream.origin(), headers).await,
        false => generation(options.client, work, &model, headers),
    };
    let subject =
        Subject { name: "Toolgate".into(), port: gateway.port(), process: Some(Process(gateway.pid())), steps };
    Ok((gateway, subject))
}

fn generation(client: Client, work: &Work, model: &str, headers: Headers) -> Arc<[Step]> {
    post(client, work, client.path(), headers, &client.body(work, model))
}

/// Stores the flow, with tools that have only a path.
async fn flow(gateway: &Gateway, work: &Work, model: &str, origin: &str, mut headers: Headers) -> Arc<[Step]> {
    gateway.put("/api/v1/settings/callback-origins", json!({"origins": [origin]})).await.ok();
    for tool in &work.tools {
        let mut definition = Client::Native.tool(tool);
        (definition["webUrl"], definition["method"]) = (format!("{TOOL_PATH}{}", tool.name).into(), "POST".into());
        gateway.post("/api/v1/tools", definition).await.ok();
    }
    let tools: Vec<_> = work.tools.iter().map(|tool| &tool.name).collect();
    let main = json!({"name": "main", "model": model, "systemPrompt": work.system, "template": "[[question]]", "tools": tools});
    gateway.put("/api/v1/flows/bench", json!({"entrypoint": "main", "templates": [main]})).await.ok();

    headers.push(("x-shuttle-callback-url".into(), origin.into()));
    headers.push(("x-shuttle-callback-token".into(), "token-of-the-caller".into()));
    post(Client::Native, work, "/api/v1/flows/bench/runs", headers, &json!({"parameters": {"question": work.question}}))
}

fn post(client: Client, work: &Work, path: &str, mut headers: Headers, body: &Value) -> Arc<[Step]> {
    headers.push(("content-type".into(), "application/json".into()));
    let expected = Expected::Answer { client, streamed: work.is_streamed(), answer: work.answer.clone() };
    Arc::new([Step { request: http::request("POST", path, &headers, body.to_string().as_bytes()), expected }])
}

fn title(work: &Work, toolgate: &Subject, upstream: &Upstream) -> String {
    let kilobytes = toolgate.steps[0].request.len() / 1000;
    let detail = match (work.kind, work.history.len()) {
        (Kind::Burst, _) => format!("{} events at once", upstream.events()),
        (Kind::Paced, _) => format!("{} events, {:?} apart", upstream.events(), work.pace),
        (Kind::Flow | Kind::LongFlow, _) => {
            format!("{} rounds of calls, {} exchanges", work.answer.calls.len(), upstream.steps().len())
        }
        (Kind::File | Kind::HugeFile, _) => format!("{} MB, with a PDF", kilobytes / 1000),
        (_, 0) => format!("{kilobytes} KB, one tool"),
        (_, turns) => format!("{kilobytes} KB, {turns} tool turns, {} tools", work.tools.len()),
    };
    format!("{:?}: {detail}", work.kind)
}
