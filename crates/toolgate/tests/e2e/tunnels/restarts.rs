//! Nodes that stop and start while a listener serves.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

use super::*;
use crate::operations::trial;

/// One address for nodes whose ports change. Each connection goes to the next node in turn.
struct Balancer {
    origin: String,
    ports: Arc<Mutex<Vec<u16>>>,
}

impl Balancer {
    async fn start(nodes: &[&Gateway]) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let ports = Arc::new(Mutex::new(nodes.iter().map(|node| node.port()).collect()));
        let balancer = Self { origin: format!("http://{}", socket.local_addr().unwrap()), ports };
        let ports = balancer.ports.clone();
        tokio::spawn(async move {
            for turn in 0..usize::MAX {
                let (mut client, _) = socket.accept().await.unwrap();
                let ports: Vec<u16> = ports.lock().clone();
                let Some(port) = ports.get(turn % ports.len().max(1)).copied() else { continue };
                tokio::spawn(async move {
                    let mut node = TcpStream::connect(("127.0.0.1", port)).await?;
                    tokio::io::copy_bidirectional(&mut client, &mut node).await
                });
            }
        });
        balancer
    }

    fn add(&self, node: &Gateway) {
        self.ports.lock().push(node.port());
    }

    fn remove(&self, node: &Gateway) {
        self.ports.lock().retain(|port| *port != node.port());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rolling_restart_loses_no_call_and_repeats_none() {
    let Some(site) = Site::postgres().await else { return };
    let mut nodes = [site.node().start().await, site.node().start().await];
    define(&nodes[0]).await;
    site.tools.on("/refund", Answer::text("done").delay(Duration::from_millis(100)));
    let balancer = Balancer::start(&nodes.each_ref()).await;
    let _listener = listen(&balancer.origin, ADMIN_KEY, &site.tools).await;

    let is_over = AtomicBool::new(false);
    let caller = async || {
        let mut runs = Vec::new();
        while !is_over.load(Ordering::Relaxed) {
            // A stopping node may close a connection before it has read the request. No run starts then.
            let Ok(response) = run(&balancer.origin, "refund").try_send().await else { continue };
            assert_eq!(response.json["toolCalls"][0]["result"], "done", "{}", response.text);
            runs.push(response.json["id"].as_str().unwrap().to_owned());
        }
        runs
    };
    let restart = async {
        for turn in 0..trial::size(2, 10) {
            site.tools.wait_for(site.tools.count() + 40).await;
            let node = &mut nodes[turn % 2];
            balancer.remove(node);
            assert!(node.terminate().await.success());
            node.restart().await;
            balancer.add(node);
        }
        site.tools.wait_for(site.tools.count() + 40).await;
        is_over.store(true, Ordering::Relaxed);
    };
    let (runs, ()) = tokio::join!(join_all((0..8).map(|_| caller())), restart);
    let answered: HashSet<_> = runs.into_iter().flatten().collect();
    let placed: HashSet<_> =
        site.tools.requests().iter().map(|it| it.header("x-shuttle-run-id").unwrap().to_owned()).collect();
    assert_eq!((site.tools.count(), &placed), (answered.len(), &answered));
    println!("{} calls", answered.len());
}

#[tokio::test]
async fn a_lone_gateway_finishes_its_calls_and_the_listener_comes_back() {
    let site = Site::sqlite().await;
    let mut node = site.node().start().await;
    define(&node).await;
    site.tools.on("/refund", Answer::text("done").delay(Duration::from_secs(1)));
    let balancer = Balancer::start(&[&node]).await;
    let listener = listen(&balancer.origin, ADMIN_KEY, &site.tools).await;

    let (call, ()) = tokio::join!(call_of(run(&balancer.origin, "refund")), async {
        site.tools.wait_for(1).await;
        assert!(node.terminate().await.success());
    });
    assert_eq!(call["result"], "done");
    balancer.remove(&node);
    listener.says("Not connected").await;
    sleep(Duration::from_secs(trial::size(0, 60))).await;

    node.restart().await;
    balancer.add(&node);
    assert_eq!(call_of(run(&balancer.origin, "refund")).await["result"], "done");
    listener.says("Connected again").await;
}
