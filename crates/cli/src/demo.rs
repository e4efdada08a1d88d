//! `toolgate demo`: the gateway and a sample app in one process, driven over HTTP as any caller would.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};

use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use clap::Args;
use http::{HeaderMap, Method, StatusCode};
use secrecy::ExposeSecret;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use toolgate_egress::{Origin, TrustedOptions};
use toolgate_server::web::{self, Current, Server};

use crate::client::{Callback, Client, typed};
use crate::config_file::ConfigFile;
use crate::listen::Listener;
use crate::terminal::say;
use crate::{Fatal, report};

const ANY_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
const TUNNEL: &str = "tunnel://demo";

#[derive(Args)]
pub struct Demo {
    /// A real model to use, in place of the built-in probe
    #[arg(long, default_value = "builtin/probe", value_name = "NAME")]
    model: String,
    #[command(flatten)]
    config: ConfigFile,
    /// Stop when the runs have been shown
    #[arg(long)]
    exit: bool,
}

impl Demo {
    pub async fn run(self) -> Result<(), Fatal> {
        let (app, _data_dir) = self.config.scratch_app(true).await?;
        app.engine.catalog.resolve(&self.model)?;
        let key = app.store.ensure_admin(None).await?.ok_or("a new store had an admin key already")?;
        let server = Server::bind(ANY_PORT).await?;
        let origin = format!("http://{}", server.address);
        let stop = CancellationToken::new();
        let serving = tokio::spawn(server.serve(Current::new(app), stop.clone().cancelled_owned()));

        let token = format!("{:032x}", rand::random::<u128>());
        let shop = start_shop(token.clone()).await?;
        let gateway = Client::new(&origin, key.expose_secret())?;
        let (tunnel, to) = (Origin::parse_callback(TUNNEL)?, Origin::parse(&shop)?);
        let listener = Listener::new(gateway.clone(), TrustedOptions::default(), tunnel, to, drop);
        let stop_listener = CancellationToken::new();
        let listening = tokio::spawn(listener.serve(stop_listener.clone().cancelled_owned()));
        let shown = self.show(&origin, gateway, &shop, &token).await;
        if shown.is_ok() && self.exit {
            say("\nWithout --exit the gateway stays up, and those links open its console.")?;
        } else if shown.is_ok() {
            say(format!("\nThe gateway is still up at {origin}, with the admin key {}", key.expose_secret()))?;
            say("Sign in to the console with that key, and run the flow yourself:")?;
            let values = "flow=categorize&parameters.item=trail+shoes&parameters.shop=north";
            say(format!("   playground      {origin}/console/playground?{values}&callbackUrl={shop}"))?;
            say(format!("   callback token  {token}  (the sample app refuses a call without it)"))?;
            say("Press Ctrl-C to stop.")?;
            web::stop_signal()?.await;
        }
        stop_listener.cancel();
        listening.await??;
        stop.cancel();
        serving.await?;
        shown
    }

    async fn show(&self, origin: &str, gateway: Client, shop: &str, token: &str) -> Result<(), Fatal> {
        say(format!("Gateway     {origin}\nSample app  {shop}\nModel       {}", self.model))?;

        let item = json!({"type": "string", "description": "The product", "examples": ["trail shoes"]});
        let tool = json!({
            "name": "search_categories",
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
        let flow = json!({"name": "categorize", "templates": [template]});
        let definitions = json!({"origins": [shop, TUNNEL], "tools": [tool], "flows": [flow]});
        gateway.call(Method::POST, "/definitions", Some(&definitions)).await?;

        let at = |origin: &str| Callback { callback_url: Some(origin.into()), callback_token: Some(token.into()) };
        for (heading, callback) in [
            ("1. The app runs a flow, and says where its tools are with X-Shuttle-Callback-Url", at(shop)),
            ("2. The same run without that header: the tool is not called, and the run says why", Callback::default()),
            ("3. Through `toolgate listen`, which serves an app that the gateway cannot reach", at(TUNNEL)),
        ] {
            say(format!("\n{heading}"))?;
            let options = json!({"parameters": {"item": "trail shoes", "shop": "north"}});
            let caller = gateway.clone().with_callback(&callback)?;
            let reply = caller.call(Method::POST, "/flows/categorize/runs", Some(&options)).await?;
            let run = typed(&reply)?;
            report::whole(&run).lines().try_for_each(|line| say(format!("   {line}")))?;
            say(format!("   console  {origin}/console/runs/{}", run.id))?;
        }
        Ok(())
    }
}

/// An app with one tool, which answers only calls that carry the app's own token.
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
