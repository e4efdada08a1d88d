//! Retries, time-outs and fallbacks, on a paused clock and with no socket.

mod resting;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use parking_lot::Mutex;
use tokio::time::Instant;
use toolgate_egress::{Body, Sending, Transport, Trusted};
use toolgate_model::{Limits, Mask, Run};
use toolgate_wire::catalog::{Catalog, Model};
use toolgate_wire::reply::{Delta, ModelTurn};
use toolgate_wire::{Error, Message, Prompt, Reason};

use crate::{Asker, Host, Providers, TurnRequest};

const ANSWER: &str =
    r#"{"choices":[{"index":0,"message":{"role":"assistant","content":"Hi"},"finish_reason":"stop"}]}"#;
const FIRST_EVENT: &str = "data: {\"choices\":[{\"index\":0,\"delta\":{\"content\":\"H\"}}]}\n\n";

#[derive(Clone, Copy, Debug)]
enum Act {
    Answer,
    /// With a status, and `Retry-After` in seconds.
    Refuse(u16, Option<u32>),
    Hang,
    /// Sends one event of a stream, and then nothing.
    Stall,
    /// Sends a comment every ten seconds, for ever.
    Ping,
}

struct Script(Mutex<VecDeque<Act>>);

impl Transport for Script {
    fn deliver(&self, _: Request<Bytes>) -> Sending<'_> {
        self.0.lock().pop_front().expect("one request too many").perform()
    }
}

impl Act {
    fn perform(self) -> Sending<'static> {
        let response = |media_type| Response::builder().header("content-type", media_type);
        let response = match self {
            Act::Answer => response("application/json").body(Bytes::from(ANSWER).into()),
            Act::Refuse(status, wait) => {
                let waits = wait.into_iter().fold(response("application/json"), |it, s| it.header("retry-after", s));
                waits.status(status).body(Bytes::from("{}").into())
            }
            Act::Hang => return Box::pin(std::future::pending()),
            Act::Ping => {
                let ping = |()| async { tokio::time::sleep(Duration::from_secs(10)).await };
                let pings = stream::repeat(()).then(ping).map(|()| Ok(Bytes::from(": ping\n\n")));
                response("text/event-stream").body(Body::from_stream(pings))
            }
            Act::Stall => {
                let chunks = stream::iter([Ok(Bytes::from(FIRST_EVENT))]).chain(stream::pending());
                response("text/event-stream").body(Body::from_stream(chunks))
            }
        };
        Box::pin(async { Ok(response.unwrap()) })
    }
}

struct TestHost {
    record: Run,
    started: Instant,
    mask: Mask,
    reader: Reader,
    deltas: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Reader {
    None,
    Stream,
    /// One that can be told to discard a turn.
    Restartable,
}

impl Host for TestHost {
    fn record(&mut self) -> &mut Run {
        &mut self.record
    }

    fn round(&self) -> u32 {
        1
    }

    fn elapsed_ms(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    fn mask(&self) -> &Mask {
        &self.mask
    }

    fn check(&self) -> Result<(), Error> {
        Ok(())
    }

    async fn wait<T: Send>(
        &mut self,
        limit: Duration,
        work: impl Future<Output = T> + Send,
    ) -> Result<Option<T>, Error> {
        Ok(tokio::time::timeout(limit, work).await.ok())
    }

    async fn reserve(&mut self, _: impl FnOnce() -> f64 + Send) -> Result<(), Error> {
        Ok(())
    }

    async fn fit_files(&mut self, _: &Prompt, _: &Model) -> Result<Option<Box<Prompt>>, Error> {
        Ok(None)
    }

    fn is_streamed(&self) -> bool {
        self.reader != Reader::None
    }

    fn delta(&mut self, _: usize, _: &Delta) {
        self.deltas += 1;
    }

    async fn flush(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn restart_turn(&mut self) -> bool {
        self.reader == Reader::Restartable && std::mem::take(&mut self.deltas) > 0
    }
}

/// Three providers, all behind one transport.
struct Lab {
    catalog: Catalog,
    providers: Providers,
}

impl Lab {
    fn new(transport: Arc<dyn Transport>) -> Self {
        let host =
            |name| serde_json::json!({"dialect": "openai-chat", "base_url": format!("http://{name}.invalid/v1")});
        let mut config =
            serde_json::json!({"providers": {"east": host("east"), "west": host("west"), "hasty": host("hasty")}});
        config["providers"]["hasty"]["first_byte_timeout_ms"] = 700.into();
        config["providers"]["hasty"]["retries"] = 0.into();
        let catalog = Catalog::new(&serde_json::from_value(config).unwrap(), &|_| None).unwrap();
        let providers = Providers::new(&catalog, Trusted::new(Default::default()), &|_| None).unwrap();
        Self { catalog, providers: providers.with_transport(transport) }
    }

    async fn ask(&self, models: &[&str], reader: Reader) -> (Result<ModelTurn, Error>, TestHost) {
        let models: Vec<_> = models.iter().flat_map(|name| self.catalog.resolve(name).unwrap()).collect();
        let prompt = Prompt { messages: vec![Message::user("Hello")], ..Prompt::default() };
        let mut host =
            TestHost { record: Run::default(), started: Instant::now(), mask: Mask::new([]), reader, deltas: 0 };
        let request = TurnRequest { prompt: &prompt, fitted: None, models: &models, answer_schema: None };
        let turn = Asker::new(&self.providers, &Limits::default(), &mut host).turn(request, &mut 0).await;
        (turn, host)
    }
}

async fn ask(models: &[&str], reader: Reader, acts: impl Into<VecDeque<Act>>) -> (Result<ModelTurn, Error>, TestHost) {
    Lab::new(Arc::new(Script(Mutex::new(acts.into())))).ask(models, reader).await
}

fn starts(host: &TestHost) -> Vec<u64> {
    host.record.responses.iter().map(|attempt| attempt.offset_ms).collect()
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_retried_twice_with_a_growing_pause() {
    let (turn, host) = ask(&["east/m"], Reader::None, [503; 3].map(|status| Act::Refuse(status, None))).await;
    assert_eq!(turn.unwrap_err().reason, Reason::ProviderUnavailable);
    let [0, second, third] = starts(&host)[..] else { panic!("{:?}", starts(&host)) };
    assert!((187..=251).contains(&second) && (375..=501).contains(&(third - second)), "{second} {third}");
}

#[tokio::test(start_paused = true)]
async fn a_short_retry_after_is_obeyed_and_a_long_one_is_passed_on() {
    let (turn, host) = ask(&["east/m"], Reader::None, [Act::Refuse(429, Some(7)), Act::Answer]).await;
    assert_eq!((turn.is_ok(), starts(&host)), (true, vec![0, 7000]));
    let (turn, _) = ask(&["east/m"], Reader::None, [Act::Refuse(429, Some(60))]).await;
    assert_eq!(turn.unwrap_err().retry_after, Some(Duration::from_secs(60)));
}

#[tokio::test(start_paused = true)]
async fn a_refused_request_is_not_sent_again() {
    let (turn, _) = ask(&["east/m", "west/m"], Reader::None, [Act::Refuse(400, None)]).await;
    assert_eq!(turn.unwrap_err().reason, Reason::ProviderRejected);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_takes_over_after_one_time_out() {
    let (turn, host) = ask(&["east/m", "west/m"], Reader::Stream, [Act::Hang, Act::Answer]).await;
    assert_eq!((turn.is_ok(), starts(&host)), (true, vec![0, 300_000]));
    assert_eq!(host.record.model.unwrap().id, "west/m");
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_a_reader_has_seen_is_asked_for_again_only_if_the_reader_can_discard_it() {
    let (turn, host) = ask(&["east/m", "west/m"], Reader::Stream, [Act::Stall]).await;
    assert_eq!((turn.unwrap_err().reason, host.elapsed_ms()), (Reason::ProviderTimeout, 180_000));
    let (turn, host) = ask(&["east/m", "west/m"], Reader::Restartable, [Act::Stall, Act::Answer]).await;
    assert_eq!((turn.is_ok(), host.deltas), (true, 1));
}
