//! An HTTP/1.1 connection, driven by the task that is using it.
//!
//! hyper expects each connection to have a task of its own, which costs a trip through the scheduler for the request,
//! the response and every chunk. Here the caller polls the connection itself, and an idle one is not polled at all.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderValue, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;

use crate::connector::Stream;
use crate::error::Failure;
use crate::pool::Request;

/// How often one poll may go round before other tasks get their turn.
const ROUNDS_A_POLL: usize = 8;

pub(crate) struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    /// `None` once closed. Dropping it is what tells a waiting request or body.
    driver: Option<http1::Connection<TokioIo<Stream>, Full<Bytes>>>,
    closed_mid_response: bool,
    relay: Arc<Relay>,
    waker: Waker,
}

impl Connection {
    pub async fn handshake(stream: Stream) -> hyper::Result<Box<Self>> {
        let (sender, driver) = http1::handshake(TokioIo::new(stream)).await?;
        let relay = Arc::new(Relay::default());
        let waker = relay.clone().into();
        Ok(Box::new(Self { sender, driver: Some(driver), closed_mid_response: false, relay, waker }))
    }

    /// A request that comes back unsent is as it was given, so that any other connection can take it.
    pub async fn send(&mut self, mut request: Request, host: &HeaderValue) -> Result<Response<Incoming>, Failure> {
        let path = request.uri().path_and_query().filter(|path| *path != "/").cloned();
        let absolute = std::mem::replace(request.uri_mut(), path.map_or_else(Uri::default, Uri::from));
        request.headers_mut().entry(HOST).or_insert_with(|| host.clone());

        let mut response = pin!(self.sender.try_send_request(request));
        poll_fn(|cx| self.drive(cx, |cx| response.as_mut().poll(cx))).await.map_err(|error| {
            self.close();
            let mut failure = Failure::of(error, self.closed_mid_response);
            if let Failure::Unsent(request, _) = &mut failure {
                *request.uri_mut() = absolute;
                if request.headers().get(HOST) == Some(host) {
                    request.headers_mut().remove(HOST);
                }
            }
            failure
        })
    }

    /// Works the connection until `awaited`, which it feeds, is ready or the socket has nothing more.
    pub fn drive<T>(&mut self, cx: &Context<'_>, mut awaited: impl FnMut(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
        *self.relay.0.lock() = State::Running;
        for _ in 0..ROUNDS_A_POLL {
            // The connection goes first: what it hands over is then taken at the first asking.
            self.turn();
            if let Poll::Ready(value) = awaited(&mut Context::from_waker(&self.waker)) {
                return Poll::Ready(value);
            }
            if self.relay.park(cx.waker()) {
                return Poll::Pending;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Whether another request may follow the response that has just ended.
    pub fn is_reusable(&mut self) -> bool {
        if !self.sender.is_ready() {
            self.turn();
        }
        self.sender.is_ready()
    }

    fn turn(&mut self) {
        // An error reaches the request or the body that it concerns, so the driver's own copy can go.
        let cx = &mut Context::from_waker(&self.waker);
        if self.driver.as_mut().is_some_and(|driver| Pin::new(driver).poll(cx).is_ready()) {
            self.close();
        }
    }

    fn close(&mut self) {
        if let Some(driver) = self.driver.take() {
            self.closed_mid_response = !driver.into_parts().read_buf.is_empty();
        }
    }
}

/// Passes a wake-up on only while the task is parked. The two ends of hyper's channels wake each other all the time;
/// both are in one task here, and a task that wakes itself is rescheduled.
#[derive(Default)]
struct Relay(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Running,
    Woken,
    Parked(Waker),
}

impl Relay {
    /// Parks `task`, unless a wake-up has come since the last call.
    fn park(&self, task: &Waker) -> bool {
        let mut state = self.0.lock();
        let idle = !matches!(*state, State::Woken);
        *state = if idle { State::Parked(task.clone()) } else { State::Running };
        idle
    }
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        let before = std::mem::replace(&mut *self.0.lock(), State::Woken);
        if let State::Parked(task) = before {
            task.wake();
        }
    }
}
