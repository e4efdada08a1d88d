//! A server that follows a script, and a network that can reach nothing else.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use parking_lot::Mutex;
use rustls::RootCertStore;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use toolgate_egress::*;

pub const TIMEOUT: Duration = Duration::from_secs(20);
pub const OK: Step = Step::Reply("HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok");

#[derive(Clone, Copy)]
pub enum Step {
    /// Reads a request's head, then writes this.
    Reply(&'static str),
    Write(&'static str),
    /// Waits for [`Server::cue`].
    Cue,
    /// Waits for the client to close.
    Hold,
}

pub struct Server {
    pub address: SocketAddr,
    /// Each request's head with the number of its connection, and `closed` when a held connection ends.
    seen: Arc<Mutex<Vec<(usize, String)>>>,
    cue: Arc<Notify>,
}

impl Server {
    /// Runs one script for each connection, in order, and closes the connection at its end.
    pub async fn start(scripts: &[&[Step]]) -> Self {
        let (listener, address) = listen().await;
        let server = Self { address, seen: Arc::default(), cue: Arc::default() };
        let scripts: Vec<_> = scripts.iter().map(|script| script.to_vec()).collect();
        let (seen, cue) = (server.seen.clone(), server.cue.clone());
        tokio::spawn(async move {
            for (number, script) in scripts.into_iter().enumerate() {
                let (stream, _) = listener.accept().await.unwrap();
                let seen = seen.clone();
                tokio::spawn(follow(script, stream, cue.clone(), move |text| seen.lock().push((number, text))));
            }
        });
        server
    }

    /// Lets the script go on, and gives the runtime several turns to notice what it does.
    pub async fn cue(&self) {
        self.cue.notify_one();
        for _ in 0..5 {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}/hidden?key=hidden", self.address)
    }

    pub fn connections(&self) -> Vec<usize> {
        self.seen.lock().iter().map(|(number, _)| *number).collect()
    }

    pub fn heads(&self) -> Vec<String> {
        self.seen.lock().iter().map(|(_, head)| head.clone()).collect()
    }

    pub async fn until_client_closes(&self) {
        until(|| self.heads().iter().any(|head| head == "closed")).await;
    }
}

async fn follow(script: Vec<Step>, mut stream: TcpStream, cue: Arc<Notify>, record: impl Fn(String)) -> io::Result<()> {
    stream.set_nodelay(true)?;
    for step in script {
        match step {
            Step::Reply(text) => {
                record(read_head(&mut stream).await?);
                stream.write_all(text.as_bytes()).await?;
            }
            Step::Write(text) => stream.write_all(text.as_bytes()).await?,
            Step::Cue => cue.notified().await,
            Step::Hold => {
                let _ = stream.read_to_end(&mut Vec::new()).await;
                record("closed".into());
            }
        }
    }
    Ok(())
}

pub async fn read_head(stream: &mut TcpStream) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await?.into());
    }
    Ok(head)
}

pub async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

pub async fn until(done: impl Fn() -> bool) {
    let waiting = async {
        while !done() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(TIMEOUT, waiting).await.unwrap();
}

/// Records what it is asked for, and connects only the routed address, to a server of the test's own.
#[derive(Default)]
pub struct Scripted {
    /// One list for each look-up.
    pub answers: Mutex<VecDeque<&'static [&'static str]>>,
    pub route: Option<(IpAddr, SocketAddr)>,
    /// Whether other addresses never answer, instead of refusing.
    pub is_silent: bool,
    pub roots: Option<RootCertStore>,
    pub resolved: Mutex<Vec<String>>,
    pub dialled: Mutex<Vec<String>>,
}

impl Scripted {
    pub fn routing(from: &str, to: SocketAddr) -> Self {
        Self { route: Some((from.parse().unwrap(), to)), ..Self::default() }
    }

    pub fn answering(self, answers: &[&'static [&'static str]]) -> Arc<Self> {
        self.answers.lock().extend(answers);
        Arc::new(self)
    }
}

impl Network for Scripted {
    fn resolve<'a>(&'a self, name: &'a str) -> Pending<'a, Vec<IpAddr>> {
        self.resolved.lock().push(name.into());
        let answers = self.answers.lock().pop_front().ok_or_else(|| io::Error::other("no such name"));
        Box::pin(async move { Ok(answers?.iter().map(|answer| answer.parse().unwrap()).collect()) })
    }

    fn dial(&self, address: Cleared) -> Pending<'_, TcpStream> {
        self.dialled.lock().push(address.get().to_string());
        match self.route {
            Some((from, to)) if from == address.get().ip() => Box::pin(TcpStream::connect(to)),
            _ if self.is_silent => Box::pin(std::future::pending()),
            _ => Box::pin(async { Err(io::ErrorKind::ConnectionRefused.into()) }),
        }
    }

    fn roots(&self) -> io::Result<RootCertStore> {
        Ok(self.roots.clone().expect("only a TLS dial reads the roots"))
    }
}

pub fn trusted() -> Trusted {
    Trusted::new(TrustedOptions::default())
}

pub fn dev() -> Guarded {
    Guarded::new(Policy { dev: true, allow: vec![] }, TIMEOUT)
}

pub fn get(url: &str) -> Request<Bytes> {
    Request::get(url).body(Bytes::new()).unwrap()
}

pub fn post(url: &str) -> Request<Bytes> {
    Request::post(url).body(Bytes::new()).unwrap()
}

pub async fn text(response: Result<Response<Body>, SendError>) -> String {
    String::from_utf8(response.unwrap().into_body().bytes(usize::MAX).await.unwrap().into()).unwrap()
}
