//! Resting, under a steady load on a paused clock. `east` is the model that fails, and `west` its fallback.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use toolgate_egress::{Sending, Transport};
use toolgate_wire::Reason;

use super::{Act, Lab, Reader};

/// Does the same for every request to a host, and notes when each to `east` came.
struct Hosts {
    acts: Mutex<[Act; 2]>,
    asked_east: Mutex<Vec<u64>>,
    started: Instant,
}

impl Transport for Hosts {
    fn deliver(&self, request: Request<Bytes>) -> Sending<'_> {
        let is_east = request.uri().host() == Some("east.invalid");
        if is_east {
            self.asked_east.lock().push(self.started.elapsed().as_secs());
        }
        self.acts.lock()[usize::from(!is_east)].perform()
    }
}

fn lab(east: Act) -> (Arc<Lab>, Arc<Hosts>) {
    let hosts = Hosts { acts: Mutex::new([east, Act::Answer]), asked_east: Mutex::default(), started: Instant::now() };
    let hosts = Arc::new(hosts);
    (Arc::new(Lab::new(hosts.clone())), hosts)
}

/// Ten requests a second, none of which may fail. Returns how many had to wait.
async fn load(lab: &Arc<Lab>, seconds: u64) -> impl Future<Output = usize> + use<> {
    let mut requests = tokio::task::JoinSet::new();
    for _ in 0..seconds * 10 {
        let lab = lab.clone();
        requests.spawn(async move {
            let (turn, host) = lab.ask(&["east/m", "west/m"], Reader::None).await;
            turn.unwrap();
            !host.started.elapsed().is_zero()
        });
        sleep(Duration::from_millis(100)).await;
    }
    async { requests.join_all().await.into_iter().filter(|waited| *waited).count() }
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_outage_costs_only_a_few_requests_and_ends_within_30_seconds() {
    for fault in [Act::Refuse(503, None), Act::Refuse(429, Some(2)), Act::Refuse(401, None), Act::Hang] {
        let (lab, hosts) = lab(Act::Answer);
        load(&lab, 2).await.await;
        hosts.acts.lock()[0] = fault;
        let waited = load(&lab, 120).await;
        let during = hosts.asked_east.lock().len() - 20;
        assert!(during < 24, "{fault:?}: {during} of 1,200 requests");
        assert_eq!(lab.providers.health.resting()[0].provider, "east");

        hosts.acts.lock()[0] = Act::Answer;
        load(&lab, 21).await.await;
        // The requests that hung time out in here, which is no news.
        hosts.asked_east.lock().clear();
        load(&lab, 300).await.await;
        assert_eq!((hosts.asked_east.lock().len(), lab.providers.health.resting()), (3000, Vec::new()), "{fault:?}");
        assert!(waited.await <= during, "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rest_doubles_and_is_never_shorter_than_the_provider_asked() {
    for (fault, expected) in [
        (Act::Refuse(401, None), &[0, 5, 15, 35, 55][..]),
        (Act::Refuse(429, Some(1)), &[0, 1, 6, 16, 36, 56]),
        (Act::Refuse(429, Some(45)), &[0, 45]),
    ] {
        let (lab, hosts) = lab(fault);
        assert_eq!(load(&lab, 60).await.await, 0);
        assert_eq!(*hosts.asked_east.lock(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_resting_model_is_still_asked_when_it_is_the_last_hope() {
    let (lab, hosts) = lab(Act::Refuse(503, None));
    load(&lab, 1).await.await;
    hosts.acts.lock()[0] = Act::Answer;
    assert!(lab.ask(&["east/m"], Reader::None).await.0.is_ok() && !lab.providers.health.resting().is_empty());

    hosts.acts.lock()[1] = Act::Refuse(503, None);
    let (turn, host) = lab.ask(&["east/m", "west/m"], Reader::None).await;
    assert_eq!((turn.is_ok(), host.record.model.unwrap().id), (true, "east/m".into()));
    assert_eq!(lab.providers.health.resting(), []);
}

#[tokio::test(start_paused = true)]
async fn a_callers_own_mistakes_rest_nothing() {
    let (lab, hosts) = lab(Act::Refuse(400, None));
    for _ in 0..10 {
        assert_eq!(lab.ask(&["east/m", "west/m"], Reader::None).await.0.unwrap_err().reason, Reason::ProviderRejected);
    }
    assert_eq!(hosts.asked_east.lock().len(), 10);
}

#[tokio::test(start_paused = true)]
async fn endless_keep_alives_are_a_time_out() {
    let (turn, host) = lab(Act::Ping).0.ask(&["east/m", "west/m"], Reader::Stream).await;
    assert_eq!(
        (turn.is_ok(), host.record.responses[0].error.as_ref().unwrap().reason),
        (true, Reason::ProviderTimeout)
    );
}

#[tokio::test(start_paused = true)]
async fn a_provider_has_its_own_time_out_and_retries() {
    let (lab, hosts) = lab(Act::Answer);
    hosts.acts.lock()[1] = Act::Hang;
    let (turn, host) = lab.ask(&["hasty/m"], Reader::None).await;
    assert_eq!((turn.unwrap_err().reason, host.started.elapsed().as_millis()), (Reason::ProviderTimeout, 700));
    hosts.acts.lock()[1] = Act::Refuse(503, None);
    assert_eq!(lab.ask(&["hasty/m"], Reader::None).await.1.record.responses.len(), 1);
}
