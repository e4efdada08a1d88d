//! `toolgate demo`: the gateway and a sample app in one process, driven over HTTP as any caller would.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use clap::Args;
use http::{HeaderMap, Request, StatusCode};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use toolgate_egress::{Trusted, TrustedOptions};
use toolgate_engine::{OriginSource, Run};
use toolgate_store::{Options, Store};

use super::Fatal;
use crate::app::App;
use crate::config::Config;
use crate::web::{self, Server};

const ANY_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

#[derive(Args)]
pub struct Demo {
    /// A real model to use, in place of the built-in probe
    #[arg(long, default_value = "builtin/probe", value_name = "NAME")]
    model: String,
    /// A config file, for a model that needs one
    #[arg(long, env = "TOOLGATE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Stop when the runs have been shown
    #[arg(long)]
    exit: bool,
}

impl Demo {
    pub async fn run(self) -> Result<(), Fatal> {
        let data_dir = tempfile::tempdir()?;
        let config = Config::load(self.config.as_deref())?;
        let options =
            Options { data_dir: data_dir.path().into(), database_url: None, secret_key: None, log: config.log.clone() };
        let app = App::new(config, Store::open(options).await?, true)?;
        app.engine.catalog.resolve(&self.model)?;
        let key = app.store.ensure_admin(None).await?.ok_or("a new store had an admin key already")?;
        let server = Server::bind(ANY_PORT).await?;
        let gateway = Gateway { origin: format!("http://{}", server.address), key: key.expose_secret().to_owned() };
        let stop = CancellationToken::new();
        let serving = tokio::spawn(server.serve(app, stop.clone().cancelled_owned()));

        let shown = self.show(&gateway).await;
        if shown.is_ok() && !self.exit {
            println!("\nThe gateway is still up at {}, with the admin key {}", gateway.origin, gateway.key);
            println!("Sign in to the console with that key. Press Ctrl-C to stop it.");
            web::stop_signal()?.await;
        }
        stop.cancel();
        serving.await?;
        shown
    }

    async fn show(&self, gateway: &Gateway) -> Result<(), Fatal> {
        let token = format!("{:032x}", rand::random::<u128>());
        let shop = start_shop(token.clone()).await?;
        println!("Gateway     {}\nSample app  {shop}\nModel       {}", gateway.origin, self.model);

        let item = json!({"type": "string", "description": "The product", "examples": ["trail shoes"]});
        let tool = json!({
            "description": "Finds the shop's categories for a product.",
            "parameters": {"type": "object", "properties": {"q": item}, "required": ["q"]},
            "webUrl": "/tools/search?shop=[[shop]]",
        });
        let template = json!({
            "name": "main",
            "model": self.model,
            "systemPrompt": "Look the category up with the tool. If the tool fails, say so and do not guess.",
            "template": "Which category do [[item]] belong in?",
            "tools": ["search_categories"],
            "parameters": {"toolUse": {"type": "any"}},
        });
        gateway.send("PUT", "/settings/callback-origins", &[], json!({"origins": [shop]})).await?;
        gateway.send("PUT", "/tools/search_categories", &[], tool).await?;
        gateway.send("PUT", "/flows/categorize", &[], json!({"templates": [template]})).await?;

        let callback = [("x-shuttle-callback-url", shop.as_str()), ("x-shuttle-callback-token", &token)];
        for (heading, headers) in [
            ("1. The app runs a flow, and says where its tools are with X-Shuttle-Callback-Url", &callback[..]),
            ("2. The same run without that header: no other host stands in, and the run says so", &[]),
        ] {
            println!("\n{heading}");
            let parameters = json!({"parameters": {"item": "trail shoes", "shop": "north"}});
            let run =
                serde_json::from_slice(&gateway.send("POST", "/flows/categorize/runs", headers, parameters).await?)?;
            print_run(&run);
            println!("   console  {}/console/runs/{}", gateway.origin, run.id);
        }
        Ok(())
    }
}

fn print_run(run: &Run) {
    for call in &run.tool_calls {
        println!("   call     {} {}", call.name, call.arguments);
        let badge = call.origin_source.map(OriginSource::badge);
        match call.target_url.as_ref().zip(badge) {
            Some((url, badge)) => println!("   went to  {url}  [{badge}]"),
            None => println!("   went to  nowhere"),
        }
        match &call.failure {
            Some(failure) => {
                println!("   FAILED   {}: {}", failure.reason.as_deref().unwrap_or_default(), failure.message)
            }
            None => println!("   result   {}", call.result.clone().unwrap_or_default()),
        }
    }
    println!("   answer   {}\n   status   {}  ({})", run.output, run.status.as_str(), run.id);
}

/// An app with one tool, which answers only a gateway that shows the app's own token.
async fn start_shop(token: String) -> Result<String, Fatal> {
    let search = async move |headers: HeaderMap, Query(query): Query<HashMap<String, String>>| {
        if headers.get("x-tool-token").is_none_or(|shown| *shown != token) {
            return Err(StatusCode::UNAUTHORIZED);
        }
        Ok(axum::Json(json!({"shop": query.get("shop"), "categories": ["Footwear > Running > Trail"]})))
    };
    let listener = TcpListener::bind(ANY_PORT).await?;
    let origin = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, Router::new().route("/tools/search", get(search))).into_future());
    Ok(origin)
}

struct Gateway {
    origin: String,
    key: String,
}

impl Gateway {
    async fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: Value,
    ) -> Result<bytes::Bytes, Fatal> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}/api/v1{path}", self.origin))
            .header("x-api-key", &self.key);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let (head, body) =
            Trusted::new(TrustedOptions::default()).send(request.body(body.to_string().into())?).await?.into_parts();
        let body = body.bytes(usize::MAX).await?;
        if head.status.is_success() {
            Ok(body)
        } else {
            Err(serde_json::from_slice::<toolgate_wire::Error>(&body)?.into())
        }
    }
}
