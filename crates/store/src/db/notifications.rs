//! Messages between nodes, as PostgreSQL notifications. No table holds them, and a node that is not connected misses them.

use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use base64::prelude::*;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_postgres::{AsyncMessage, Client, Statement};
use toolgate_wire::Error;

use super::postgres::{REPLY_TIMEOUT, Server};
use super::{Backend, Database, unavailable};

/// In base64 and with its number, this stays under PostgreSQL's limit of 8,000 bytes for one notification.
const FRAGMENT_BYTES: usize = 5970;
const PING_EVERY: Duration = Duration::from_secs(5);
/// One transaction's notifications arrive together and in order.
const NOTIFY: &str = "SELECT count(pg_notify($1, fragment)) FROM unnest($2::text[]) AS fragment";

/// One connection, which both sends and receives.
#[derive(Default)]
pub(crate) struct Notifications(ArcSwapOption<(Client, Statement)>);

impl Notifications {
    pub async fn send(&self, node: i64, message: &[u8]) -> Result<(), Error> {
        let connected = self.0.load_full().ok_or_else(|| unavailable("the nodes cannot reach each other"))?;
        // Numbered down to 0, which marks the last. The numbers also stop PostgreSQL from merging equal fragments.
        let fragments = message.chunks(FRAGMENT_BYTES);
        let numbered = (0..fragments.len()).rev().zip(fragments);
        let texts: Vec<_> = numbered.map(|(left, bytes)| format!("{left} {}", BASE64_STANDARD.encode(bytes))).collect();
        let (client, notify) = &*connected;
        in_time(client.execute(notify, &[&channel(node), &texts])).await.map(drop)
    }

    /// Passes on the messages for `node`, until the connection fails. On SQLite it waits for ever.
    pub async fn receive(&self, database: &Database, node: i64, inbox: &mpsc::Sender<Vec<u8>>) -> Error {
        let Backend::Postgres(server) = &database.backend else { return std::future::pending().await };
        let Err(error) = self.listen(server, node, inbox).await;
        self.0.store(None);
        error
    }

    async fn listen(&self, server: &Server, node: i64, inbox: &mpsc::Sender<Vec<u8>>) -> Result<Infallible, Error> {
        let (client, mut connection) = in_time(server.config.connect(server.tls.clone())).await?;
        let read = async {
            let mut message = Vec::new();
            while let Some(event) = poll_fn(|cx| connection.poll_message(cx)).await {
                let AsyncMessage::Notification(notification) = event.map_err(unavailable)? else { continue };
                let Some((left, text)) = notification.payload().split_once(' ') else { continue };
                // The receiver authenticates the whole message, and so finds any damage.
                _ = BASE64_STANDARD.decode_vec(text, &mut message);
                if left == "0" {
                    _ = inbox.send(std::mem::take(&mut message)).await;
                }
            }
            Err(unavailable("PostgreSQL closed the connection"))
        };
        let ping = async {
            in_time(client.batch_execute(&format!("SET synchronous_commit = off; LISTEN {}", channel(node)))).await?;
            let notify = in_time(client.prepare(NOTIFY)).await?;
            let connected = Arc::new((client, notify));
            self.0.store(Some(connected.clone()));
            loop {
                sleep(PING_EVERY).await;
                in_time(connected.0.batch_execute("")).await?;
            }
        };
        tokio::select! {
            failed = read => failed,
            failed = ping => failed,
        }
    }
}

fn channel(node: i64) -> String {
    format!("toolgate_{node:016x}")
}

async fn in_time<T>(work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T, Error> {
    timeout(REPLY_TIMEOUT, work).await.map_err(|_| unavailable("PostgreSQL did not answer"))?.map_err(unavailable)
}
