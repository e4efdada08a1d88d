//! A tool and a provider that are too slow. Every entrance waits for them at once.

use std::time::Duration;

use futures_util::future::join_all;

use super::*;
use crate::mcp::server::use_tool;
use crate::mcp::{Remote, STATELESS, reply, text};

const TOO_LONG: Duration = Duration::from_secs(20);

pub(super) async fn wait(trial: &Trial) {
    let (node, remote) = (&trial.node, Remote::start(STATELESS).await);
    trial.register(&remote.http).await;
    remote.script(|sent| reply(sent, text(&echo(sent))).delay(TOO_LONG));
    trial.stock_echoes(|answer| answer.delay(TOO_LONG));

    let mut runs = compatible::ROUTES.map(|route| compatible::request(trial, route, "lab/small", true)).to_vec();
    runs.push(trial.as_app(ask(node, json!({"serverTools": ["stock"]}))));
    runs.push(trial.as_app(use_tool(node, "run_flow", json!({"flow": "restock"}))));
    runs.push(calling_back(ask(node, json!({"serverTools": ["remote"], "stream": true})), &remote.http));
    trial.site.provider.script(vec![Reply::text("late").delay(TOO_LONG); runs.len()]);
    for late in join_all(runs.iter().map(|run| run.clone().into_future())).await {
        assert!(late.text.contains("provider_timeout"), "{}", late.text);
        trial.seen.lock().push(format!("{:?} {}", late.headers, late.text));
    }
    for reply in join_all(runs.into_iter().map(|run| trial.send(run, 200))).await {
        assert!(reply.text.contains("Degraded"), "{}", reply.text);
    }
}
