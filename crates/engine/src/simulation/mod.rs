//! A seeded simulation of two nodes, on a paused clock and with no socket.
//!
//! Each seed makes a run of several rounds, with reads, writes, approvals, async tools and agents. The run is played
//! once for every write that it makes to the store, with its node crashing just before that write and just after it.
//! Decisions, results, a cancel and retries arrive at seeded times.

mod ledger;
mod outside;

use std::sync::Arc;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_egress::{Guarded, Policy, Transport, Trusted, TunnelCall, Tunnels};
use toolgate_model::{
    Answer, Approval, AsyncResult, Caller, Families, Generate, Limits, Retry, Run, RunId, RunOptions, RunRequest,
    Status, Task, WaitId, WaitKind,
};
use toolgate_providers::Providers;
use toolgate_tools::Tools;
use toolgate_wire::{FailureReason, Message, Prompt};

use self::ledger::{Crash, Ledger, Node};
use self::outside::{Outside, TOOLS, catalog};
use crate::{Context, Files, Observer, ReplyWhen, Services, driver, scheduler};

const SEEDS: u64 = 12;

struct Unobserved;

impl Observer for Unobserved {
    fn run_ended(&self, _: &Context, _: &Run) {}
}

struct NoTunnels;

impl Tunnels for NoTunnels {
    fn transport(self: Arc<Self>, _: TunnelCall) -> Arc<dyn Transport> {
        unreachable!("no simulated caller names a tunnel")
    }
}

struct World {
    ledger: Arc<Ledger>,
    outside: Arc<Outside>,
    nodes: Vec<(Arc<Node>, Arc<Services>)>,
    stop: CancellationToken,
}

impl World {
    fn new(seed: u64, crash: Option<Crash>) -> Self {
        let (ledger, outside, stop) = (Ledger::new(crash), Outside::new(seed), CancellationToken::new());
        let nodes = (0..2).map(|id| {
            let (node, limits, catalog) = (ledger.node(id), Limits::default(), catalog().clone());
            let transport = outside.seen_from(node.clone());
            let providers = Providers::new(&catalog, Trusted::new(Default::default()), &|_| None).unwrap();
            let services = Arc::new(Services {
                providers: providers.with_transport(transport.clone()),
                tools: Tools::new(transport, Arc::new(NoTunnels), limits.clone()),
                files: Files::new(&Default::default(), &catalog).unwrap(),
                guarded: Guarded::new(Policy::default(), Duration::ZERO),
                catalog,
                limits,
                journal: node.clone(),
                families: node.clone(),
                driven: Default::default(),
                rates: node.clone(),
                budgets: node.clone(),
                schema_queue: crate::fair_queue::FairQueue::new(1, 1).into(),
                budget_queues: Default::default(),
                observer: Arc::new(Unobserved),
            });
            tokio::spawn(scheduler::schedule(Arc::new(services.clone().into()), TaskTracker::new(), stop.clone()));
            (node, services)
        });
        Self { nodes: nodes.collect(), ledger, outside, stop }
    }

    /// Sends the request until it is answered, as an SDK would. The first tries give up after `timeout`.
    async fn call(&self, reply: ReplyWhen, timeout: Duration, rng: &mut StdRng) {
        for attempt in 0.. {
            let living: Vec<_> = self.nodes.iter().filter(|(node, _)| !node.died.is_cancelled()).collect();
            let (node, services) = living[rng.random_range(..living.len())].clone();
            let caller = Caller::new(node.key("key").unwrap());
            let retry = Some(Retry { fingerprint: [1; 32], window: Duration::MAX });
            let context = Context { reply, retry, ..Context::new(RunId::now(), caller, node.definitions()) };
            let leaves = context.cancel.clone().drop_guard();
            let prompt = Prompt { messages: vec![Message::user("root")], ..Prompt::default() };
            let server_tools = TOOLS.map(String::from).into();
            let task = Task::Generate(Generate { model: "lab/m".into(), prompt, server_tools, ..Generate::default() });
            let request = Box::new(RunRequest { task, options: RunOptions::default() });
            let running = tokio::spawn(async move { driver::start(&services, context, request, None, None).await });
            tokio::select! {
                biased;
                () = node.died.cancelled() => {}
                finished = running => {
                    finished.unwrap();
                    return;
                }
                () = sleep(timeout), if attempt < 2 && reply != ReplyWhen::Stored => {}
            }
            // A reply that the store knows of has reached the caller. A background request that is stored has no retry.
            if self.ledger.is_answered() || (reply == ReplyWhen::Stored && self.ledger.has_families()) {
                return;
            }
            drop(leaves);
            sleep(Duration::from_millis(400)).await;
        }
    }

    /// Answers open waits at random, now and then twice and contrarily, and perhaps cancels the run.
    async fn meddle(&self, mut cancel_after: Option<u32>, mut rng: StdRng) {
        loop {
            sleep(Duration::from_millis(rng.random_range(1..120))).await;
            for id in self.ledger.open_waits() {
                for _ in 0..rng.random_range(0..3) {
                    self.ledger.answer(&id, answer_to(&id, &mut rng));
                }
            }
            cancel_after = cancel_after.and_then(|turns| turns.checked_sub(1));
            if cancel_after == Some(0) {
                self.ledger.cancel();
            }
        }
    }

    fn check(&self, case: &str) {
        let (placed, ledger) = (self.outside.placed.lock(), self.ledger.state.lock());
        for (position, call) in placed.iter().enumerate().filter(|(_, call)| call.tool != "read") {
            // A run that its caller cancelled is not continued, so a retry of it is a new run with the same calls.
            let is_same =
                |other: &outside::Placed| other.id == call.id && (other.run_id == call.run_id || !ledger.was_cancelled);
            assert!(!placed[..position].iter().any(is_same), "{case}: {} was placed twice", call.id);
            let id = WaitId { run_id: call.run_id.clone(), call_id: call.id.clone(), kind: WaitKind::Approval };
            let is_approved = matches!(ledger.accepted.get(&id), Some(Answer::Decision(it)) if it.approved);
            assert!(call.tool != "gated" || is_approved, "{case}: {} was placed without approval", call.id);
        }
        for run in ledger.records.values() {
            assert!(run.status.has_ended() && run.status != Status::Failed, "{case}: {run:#?}");
        }
        for (id, answer) in ledger.accepted.iter().filter(|_| !ledger.was_cancelled) {
            let call =
                ledger.records[&id.run_id].tool_calls.iter().find(|call| call.id == id.call_id.as_str()).unwrap();
            let is_unknown = call.failure.as_ref().is_some_and(|failure| failure.is(FailureReason::OutcomeUnknown));
            let was_placed = placed.iter().any(|placed| placed.id == id.call_id);
            match answer {
                Answer::Decision(decision) => {
                    assert_eq!(call.approval.as_ref(), Some(decision), "{case}: a decision was lost");
                    assert!(was_placed == decision.approved || is_unknown, "{case}: {call:?}");
                }
                Answer::Result(result) => {
                    assert!(call.result.as_ref() == Some(&result.content) || is_unknown, "{case}")
                }
                Answer::Expired => assert!(call.failure.is_some(), "{case}: {call:?}"),
            }
        }
        let answered = ledger.records.values().any(|run| run.parent_run_id.is_none() && run.output == "Done.");
        assert!(answered || ledger.was_cancelled, "{case}: no answer");
    }
}

fn answer_to(id: &WaitId, rng: &mut StdRng) -> Answer {
    match id.kind {
        _ if rng.random_bool(0.1) => Answer::Expired,
        WaitKind::Approval => {
            let (approved, at) = (rng.random_bool(0.7), jiff::Timestamp::UNIX_EPOCH);
            Answer::Decision(Approval { approved, key_id: "key".into(), by: None, message: None, at })
        }
        _ => Answer::Result(AsyncResult { content: rng.random::<u32>().to_string().into(), ..AsyncResult::default() }),
    }
}

/// Returns how many writes the store saw.
fn play(seed: u64, crash: Option<Crash>) -> usize {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let (world, mut rng) = (World::new(seed, crash), StdRng::seed_from_u64(seed));
        let reply = [ReplyWhen::Stored, ReplyWhen::EndedOrWaiting, ReplyWhen::Ended][seed as usize % 3];
        let timeout = Duration::from_millis(rng.random_range(20..600));
        let cancel_after = (seed % 4 == 3).then(|| rng.random_range(2..12));
        let played = async {
            world.call(reply, timeout, &mut rng).await;
            while !world.ledger.is_at_rest() {
                sleep(Duration::from_millis(50)).await;
            }
        };
        let case = format!("seed {seed}, {crash:?}");
        tokio::select! {
            biased;
            () = played => {}
            () = world.meddle(cancel_after, StdRng::seed_from_u64(!seed)) => {}
            () = sleep(Duration::from_secs(60)) => panic!("{case}: it did not end: {:#?}", world.ledger.state.lock().records),
        }
        world.stop.cancel();
        world.check(&case);
        world.ledger.state.lock().writes
    })
}

#[test]
fn no_crash_repeats_a_write_skips_an_approval_or_loses_a_decision() {
    let seeds = if std::env::var("TOOLGATE_TRIALS").is_ok_and(|size| size == "full") { 25 * SEEDS } else { SEEDS };
    let mut crashes = 0;
    for seed in 0..seeds {
        for write in 0..play(seed, None) {
            play(seed, Some(Crash::Before(write)));
            play(seed, Some(Crash::After(write)));
            crashes += 2;
        }
    }
    println!("{seeds} runs, {crashes} crashes");
    assert!(crashes > 20 * seeds);
}
