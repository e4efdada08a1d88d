//! Sends spans to a collector in batches. A slow or absent one costs spans, and never a run's time or the memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request};
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_egress::{Trusted, TrustedOptions};
use toolgate_engine::Context;
use toolgate_model::Run;

use super::settings::{Sampler, Settings};
use super::spans::{self, Span};

const QUEUED_SPANS: usize = 8192;
const BATCH: usize = 512;
const GATHER_FOR: Duration = Duration::from_millis(250);
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];
const CLOSE_WITHIN: Duration = Duration::from_secs(3);
const MAX_REPLY_BYTES: usize = 64 << 10;

pub struct Exporter {
    pub sampler: Sampler,
    queue: mpsc::Sender<Span>,
    dropped: Arc<AtomicU64>,
    closing: CancellationToken,
    task: TaskTracker,
}

impl Exporter {
    pub fn start(settings: Settings) -> Self {
        let (queue, spans) = mpsc::channel(QUEUED_SPANS);
        let (dropped, closing, task) = (Arc::<AtomicU64>::default(), CancellationToken::new(), TaskTracker::new());
        let sampler = settings.sampler;
        let collector = Collector { settings, client: Trusted::new(TrustedOptions::default()) };
        task.spawn(collector.feed(spans, dropped.clone(), closing.clone()));
        task.close();
        Self { sampler, queue, dropped, closing, task }
    }

    pub fn export(&self, context: &Context, run: &Run) {
        for span in spans::of(context, run) {
            if self.queue.try_send(span).is_err() {
                self.dropped.fetch_add(1, Ordering::Relaxed);
            }
        }
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }

    pub async fn close(&self) {
        self.closing.cancel();
        _ = tokio::time::timeout(CLOSE_WITHIN, self.task.wait()).await;
    }
}

struct Collector {
    settings: Settings,
    client: Trusted,
}

struct Unsent {
    cause: String,
    may_retry: bool,
}

impl Collector {
    async fn feed(self, mut spans: mpsc::Receiver<Span>, dropped: Arc<AtomicU64>, closing: CancellationToken) {
        let mut was_failing = false;
        while let Some(first) = closing.run_until_cancelled(spans.recv()).await.unwrap_or_else(|| spans.try_recv().ok())
        {
            if spans.len() < BATCH {
                closing.run_until_cancelled(sleep(GATHER_FOR)).await;
            }
            let waiting = std::iter::from_fn(|| spans.try_recv().ok());
            let batch: Vec<_> = [first].into_iter().chain(waiting).take(BATCH).map(Span::into_otlp).collect();
            let count = batch.len() as u64;
            let outcome = self.deliver(self.settings.encoding.request(&self.settings.resource, batch).into()).await;
            if let Err(Unsent { cause, .. }) = &outcome {
                dropped.fetch_add(count, Ordering::Relaxed);
                if !was_failing {
                    tracing::warn!(cause, "spans are being dropped: the OTLP endpoint does not take them");
                }
            }
            was_failing = outcome.is_err();
        }
    }

    async fn deliver(&self, body: Bytes) -> Result<(), Unsent> {
        for pause in RETRY_PAUSES {
            match self.post(body.clone()).await {
                Err(Unsent { may_retry: true, .. }) => sleep(pause).await,
                outcome => return outcome,
            }
        }
        self.post(body).await
    }

    async fn post(&self, body: Bytes) -> Result<(), Unsent> {
        let Settings { endpoint, headers, encoding, timeout, .. } = &self.settings;
        let mut request = Request::new(body);
        (*request.method_mut(), *request.uri_mut()) = (Method::POST, endpoint.clone());
        request.headers_mut().clone_from(headers);
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(encoding.media_type()));
        let exchange = async {
            let (head, body) = self.client.send(request).await.map_err(|cause| cause.to_string())?.into_parts();
            // Reading it to its end keeps the connection.
            _ = body.bytes(MAX_REPLY_BYTES).await;
            Ok(head.status)
        };
        match tokio::time::timeout(*timeout, exchange)
            .await
            .unwrap_or_else(|_| Err("it did not answer in time".to_owned()))
        {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => Err(Unsent {
                cause: format!("it answered {status}"),
                may_retry: matches!(status.as_u16(), 429 | 502..=504),
            }),
            Err(cause) => Err(Unsent { cause, may_retry: true }),
        }
    }
}
