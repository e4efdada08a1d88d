//! `toolgate listen`: serves this machine's tools to a gateway that cannot reach it.
//!
//! A heartbeat keeps the tunnel's name, and says which nodes the gateway has. Each node gets a poller, which starts a
//! task for every call that it is given.

mod app;
mod call;
mod gateway;
mod poller;

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use clap::Args;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_egress::{Origin, TrustedOptions};
use toolgate_server::config::{Egress, variable};
use toolgate_server::tunnels::protocol::Status;
use toolgate_server::web;

use self::app::App;
use self::gateway::Gateway;
use self::poller::Poller;
use crate::Fatal;
use crate::client::{Client, Connection, Refusal};
use crate::terminal::{remark, say};

const HEARTBEAT_EVERY: Duration = Duration::from_secs(2);
/// After any request to the gateway has failed.
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// How many large parts are uploaded at once, so that files leave room for small responses.
const LARGE_UPLOADS: usize = 4;

#[derive(Args)]
pub struct Listen {
    /// The app that serves your tools, such as http://localhost:3000. Nothing else is ever called
    #[arg(long, value_name = "URL", value_parser = app::parse_origin)]
    to: Origin,
    /// The app then sends tunnel://NAME as its callback URL [default: USER-MACHINE]
    #[arg(long, value_parser = Origin::tunnel)]
    name: Option<Origin>,
    #[command(flatten)]
    connection: Connection,
}

impl Listen {
    pub async fn run(self) -> Result<(), Fatal> {
        web::allow_many_connections();
        let origin = match self.name {
            Some(origin) => origin,
            None => {
                let user = ["USER", "LOGNAME"].into_iter().find_map(variable).unwrap_or_default();
                let machine = Command::new("uname").arg("-n").output().map(|output| output.stdout).unwrap_or_default();
                Origin::tunnel(&default_name(&user, &String::from_utf8_lossy(&machine)))?
            }
        };
        let options = TrustedOptions { proxy: Egress::default().proxy()?, ..TrustedOptions::default() };
        let stop = web::stop_signal()?;
        Listener::new(self.connection.client()?, options, origin, self.to, |line| _ = say(line)).serve(stop).await
    }
}

fn default_name(user: &str, machine: &str) -> String {
    let both = format!("{user} {}", machine.split('.').next().unwrap_or_default());
    let words: Vec<_> = both.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "laptop".to_owned() } else { words.join("-").chars().take(63).collect() }
}

pub struct Listener {
    origin: Origin,
    gateway: Gateway,
    app: App,
    print: Box<dyn Fn(String) + Send + Sync>,
    next_poll: AtomicU64,
    /// The calls under way, each by its node and its id.
    serving: Mutex<HashSet<(i64, u64)>>,
    large_uploads: Semaphore,
    /// Brings the next heartbeat forward, because the gateway's nodes may have changed.
    poll_failed: Notify,
    closing: CancellationToken,
    /// The pollers and their calls.
    tasks: TaskTracker,
}

impl Listener {
    pub fn new(
        client: Client,
        options: TrustedOptions,
        origin: Origin,
        to: Origin,
        print: impl Fn(String) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            gateway: Gateway::new(client, options, &origin),
            origin,
            app: App::new(to),
            print: Box::new(print),
            next_poll: AtomicU64::new(1),
            serving: Mutex::default(),
            large_uploads: Semaphore::new(LARGE_UPLOADS),
            poll_failed: Notify::new(),
            closing: CancellationToken::new(),
            tasks: TaskTracker::new(),
        })
    }

    /// After `stop` it finishes the calls under way, and gives the name back.
    pub async fn serve(self: Arc<Self>, stop: impl Future<Output = ()>) -> Result<(), Fatal> {
        let finish = async {
            stop.await;
            self.closing.cancel();
            self.tasks.close();
            let mut finished = pin!(self.tasks.wait());
            if timeout(Duration::from_secs(1), &mut finished).await.is_err() {
                remark("Finishing the calls under way. Press Ctrl-C again to abandon them.");
                finished.await;
            }
        };
        tokio::select! {
            refusal = self.stay_connected() => return Err(refusal),
            () = finish => self.gateway.release().await,
        }
        Ok(())
    }

    /// Returns only when the gateway has refused this listener for good.
    async fn stay_connected(self: &Arc<Self>) -> Fatal {
        let (mut pollers, mut last_status, mut trouble) = (HashMap::new(), None::<Status>, None);
        loop {
            match self.gateway.heartbeat(&self.app.origin).await {
                Ok(status) => {
                    pollers.retain(|node, _| status.nodes.contains(node));
                    for node in &status.nodes {
                        pollers.entry(*node).or_insert_with(|| Poller::start(self, *node));
                    }
                    if trouble.take().is_some() && last_status.is_some() {
                        (self.print)("Connected again.".to_owned());
                    }
                    self.announce(last_status.as_ref(), &status);
                    last_status = Some(status);
                    _ = timeout(HEARTBEAT_EVERY - RETRY_PAUSE, self.poll_failed.notified()).await;
                }
                Err(error) => {
                    let code = error.downcast_ref::<Refusal>().and_then(|refusal| refusal.body["code"].as_u64());
                    // Once it has served, a listener whose name was taken waits to get it back.
                    if matches!((code, &last_status), (Some(401 | 403), _) | (Some(404 | 409 | 422), None)) {
                        return error;
                    }
                    if trouble.replace(code) != Some(code) {
                        remark(format!("Not connected: {error}\nTrying again until it works."));
                    }
                    sleep(3 * RETRY_PAUSE).await;
                }
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    fn announce(&self, before: Option<&Status>, now: &Status) {
        let (origin, to) = (&self.origin, &self.app.origin);
        if before.is_none() {
            (self.print)(format!(
                "Serving {to} to the gateway. Have your app send, with this same key:\n  X-Shuttle-Callback-Url: {origin}"
            ));
        }
        match (before.is_none_or(|before| before.registered), now.registered) {
            (true, false) => (self.print)(format!(
                "{origin} is not registered, so no call will come. \
                 An admin can add it, or tunnel://*, in the console under Settings > Callback origins."
            )),
            (false, true) => (self.print)(format!("{origin} is registered now.")),
            _ => {}
        }
    }
}

#[test]
fn any_user_and_machine_make_a_valid_name() {
    for (user, machine, name) in [
        ("ada", "Adas-MacBook.local", "ada-adas-macbook"),
        ("CORP\\j.doe", "pc_7", "corp-j-doe-pc-7"),
        ("", "机", "laptop"),
    ] {
        assert_eq!(Origin::tunnel(&default_name(user, machine)).unwrap().authority(), name);
    }
    assert!(Origin::tunnel(&default_name(&"a".repeat(62), "b")).is_ok());
}
