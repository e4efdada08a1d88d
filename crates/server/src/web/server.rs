//! Accepts connections, and lets the work under way finish when told to stop.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use futures_util::TryFutureExt;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};

use super::Current;
use super::auth::holder;
use super::unread::{CountedBody, STALL_TIMEOUT_WHEN_STOPPING, WriteTimeout};
use crate::Fatal;

const BACKLOG: u32 = 4096;
/// Also how long an idle connection is kept, so it is above the 60 s at which load balancers reuse theirs.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Server {
    listener: TcpListener,
    pub address: SocketAddr,
}

impl Server {
    pub async fn bind(address: SocketAddr) -> Result<Self, Fatal> {
        allow_many_connections();
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(BACKLOG)
        };
        let listener =
            listen().map_err(|cause| format!("cannot listen on {address}: {cause}. Choose another with --listen"))?;
        Ok(Self { address: listener.local_addr()?, listener })
    }

    pub async fn serve(self, current: Current, stop: impl Future<Output = ()>) {
        let newest = current.clone();
        let service = service_fn(move |request: http::Request<_>| {
            let serving = newest.get();
            let (app, only_reads) = (serving.app.clone(), request.method().is_safe());
            let holder = holder(&app.store, request.headers());
            serving.routes.call(request).map_ok(move |response| {
                let response = CountedBody::wrap(response, only_reads, app.in_flight.clone(), holder);
                app.telemetry.metrics.count_response(response.status());
                response
            })
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
        let connections = GracefulShutdown::new();
        let first = current.app();
        let scheduler = first.engine.schedule(&first.runs, first.stopping.clone());
        let tunnels = tokio::spawn(first.tunnels.clone().run());
        drop(first);
        let mut stop = pin!(async {
            stop.await;
            finish_runs_that_need_the_port(&current).await;
        });
        loop {
            let accepted = tokio::select! {
                accepted = self.listener.accept() => accepted,
                () = &mut stop => break,
            };
            match accepted {
                Ok((socket, _)) => {
                    _ = socket.set_nodelay(true);
                    let app = current.app();
                    let (socket, service) = (WriteTimeout::new(socket, app.runs.clone()), service.clone());
                    let Some(tls) = &app.tls else {
                        tokio::spawn(connections.watch(http.serve_connection(TokioIo::new(socket), service)));
                        continue;
                    };
                    let (handshake, http, watcher) = (tls.accept(socket), http.clone(), connections.watcher());
                    tokio::spawn(async move {
                        match tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await {
                            Ok(Ok(stream)) => {
                                _ = watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await
                            }
                            Ok(Err(cause)) => tracing::debug!(%cause, "a TLS handshake failed"),
                            Err(_) => {}
                        }
                    });
                }
                // Out of file descriptors, most likely. Trying again at once would only spin.
                Err(cause) => {
                    tracing::warn!(%cause, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }

        drop(self.listener);
        let app = current.app();
        app.stopping.cancel();
        app.tunnels.closing.cancel();
        tracing::info!(runs = app.runs.len(), "stopping once the runs under way have ended");
        app.runs.close();
        // A connection that is still open a while after the last run has ended is not worth waiting for.
        let idle = async {
            loop {
                app.runs.wait().await;
                tokio::time::sleep(STALL_TIMEOUT_WHEN_STOPPING).await;
                if app.runs.is_empty() {
                    break;
                }
            }
        };
        let drained = async {
            tokio::select! {
                () = connections.shutdown() => {}
                () = idle => {}
            }
            // It may yet start a run that it has just taken.
            _ = scheduler.await;
            app.runs.wait().await;
        };
        _ = tokio::time::timeout(Duration::from_millis(app.engine.limits.run_timeout_ms), drained).await;
        tunnels.abort();
        tokio::join!(app.store.close(), app.telemetry.close());
    }
}

/// A listener answers a call with a new request. If no other node can take that, this one stays open for listeners.
async fn finish_runs_that_need_the_port(current: &Current) {
    let app = current.app();
    if app.tunnels.needs_own_port().await {
        current.keep_only_tunnels();
        app.stopping.cancel();
        app.runs.close();
        _ = tokio::time::timeout(Duration::from_millis(app.engine.limits.run_timeout_ms), app.runs.wait()).await;
    }
}

/// A stream takes two sockets, and a process often starts with room for 1,024.
pub fn allow_many_connections() {
    // macOS reports no hard limit, and refuses more than this.
    const WHEN_UNLIMITED: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(WHEN_UNLIMITED);
    if current.is_some_and(|current| current < wanted)
        && let Err(cause) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum })
    {
        tracing::warn!(%cause, limit = current, "cannot raise the limit on open files");
    }
}

/// Resolves on SIGTERM or Ctrl-C. A second one ends the process at once.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    let next = async |[terminate, interrupt]: &mut [tokio::signal::unix::Signal; 2]| {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    Ok(async move {
        next(&mut signals).await;
        tokio::spawn(async move {
            next(&mut signals).await;
            std::process::exit(130);
        });
    })
}
