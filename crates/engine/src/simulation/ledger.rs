//! The simulation's store: the rules of [`Families`] in memory, for nodes that can crash at any write.

use std::collections::{BTreeMap, HashMap};
use std::future::{pending, ready};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use toolgate_model::definitions::Definitions;
use toolgate_model::*;
use toolgate_wire::{Error, Reason};

/// How long it takes the others to learn that a node has died.
const LEASE: Duration = Duration::from_millis(700);

/// The node that makes the write with this number dies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Crash {
    Before(usize),
    After(usize),
}

#[derive(Default)]
struct Row {
    node: Option<usize>,
    epoch: i64,
    background: bool,
    attended: bool,
    cancelled: bool,
    due: bool,
    awaits_retry: bool,
    steps: BTreeMap<(String, u32), Vec<u8>>,
    /// Open, with the answer if there is one.
    waits: Vec<(WaitId, Option<Answer>)>,
}

#[derive(Default)]
pub struct State {
    families: BTreeMap<String, Row>,
    /// With the node that last wrote each.
    writers: HashMap<String, usize>,
    pub records: BTreeMap<String, Run>,
    /// Every answer that the store took.
    pub accepted: HashMap<WaitId, Answer>,
    pub was_cancelled: bool,
    pub writes: usize,
    is_answered: bool,
    dead: Option<usize>,
    is_lease_running: bool,
}

pub struct Ledger {
    pub state: Mutex<State>,
    crash: Option<Crash>,
}

impl Ledger {
    pub fn new(crash: Option<Crash>) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), crash })
    }

    pub fn node(self: &Arc<Self>, id: usize) -> Arc<Node> {
        Arc::new(Node {
            id,
            ledger: self.clone(),
            died: CancellationToken::new(),
            started: tokio::time::Instant::now(),
        })
    }

    pub fn has_families(&self) -> bool {
        !self.state.lock().families.is_empty()
    }

    pub fn is_answered(&self) -> bool {
        self.state.lock().is_answered
    }

    pub fn is_at_rest(&self) -> bool {
        let state = self.state.lock();
        !state.is_lease_running && state.families.values().all(|row| row.node.is_none() && !row.background)
    }

    pub fn open_waits(&self) -> Vec<WaitId> {
        self.state.lock().families.values().flat_map(|row| &row.waits).map(|(id, _)| id.clone()).collect()
    }

    /// The first answer wins.
    pub fn answer(&self, id: &WaitId, answer: Answer) {
        let State { families, accepted, .. } = &mut *self.state.lock();
        for row in families.values_mut().filter(|row| !row.cancelled) {
            if let Some((_, slot @ None)) = row.waits.iter_mut().find(|(open, _)| open == id) {
                (*slot, row.due) = (Some(answer.clone()), true);
                accepted.insert(id.clone(), answer.clone());
            }
        }
    }

    pub fn cancel(&self) {
        let State { families, was_cancelled, .. } = &mut *self.state.lock();
        for row in families.values_mut() {
            (row.cancelled, row.due, row.awaits_retry, *was_cancelled) = (true, true, false, true);
        }
    }

    fn end_lease(&self, dead: usize) {
        let State { families, records, writers, is_lease_running, .. } = &mut *self.state.lock();
        for row in families.values_mut().filter(|row| row.node == Some(dead)) {
            (row.node, row.epoch, row.attended, row.due) = (None, row.epoch + 1, false, true);
        }
        let goes_on =
            |id: &String| families.values().any(|row| row.background && row.steps.contains_key(&(id.clone(), 0)));
        for (id, run) in records.iter_mut().filter(|(id, _)| writers[*id] == dead) {
            if run.status == Status::Pending && !goes_on(id) {
                run.status = Status::Interrupted;
            }
        }
        *is_lease_running = false;
    }
}

pub struct Node {
    id: usize,
    ledger: Arc<Ledger>,
    pub died: CancellationToken,
    started: tokio::time::Instant,
}

impl Node {
    /// A dead node's writes and reads never return.
    fn write(&self, record: Option<&Run>, checkpoint: Option<Checkpoint>) -> BoxFuture<'static, Result<(), Error>> {
        let mut state = self.ledger.state.lock();
        let number = state.writes;
        if self.died.is_cancelled() || self.dies_at(Crash::Before(number), &mut state) {
            return pending().boxed();
        }
        state.writes += 1;
        let written = checkpoint.map_or(Ok(()), |checkpoint| state.apply(self.id, checkpoint));
        if let Some(run) = record.filter(|_| written.is_ok()) {
            state.records.insert(run.id.clone(), run.clone());
            state.writers.insert(run.id.clone(), self.id);
        }
        match self.dies_at(Crash::After(number), &mut state) {
            true => pending().boxed(),
            false => sleep(Duration::from_millis(2)).map(|()| written).boxed(),
        }
    }

    fn dies_at(&self, moment: Crash, state: &mut State) -> bool {
        let dies = self.ledger.crash == Some(moment) && state.dead.is_none();
        if dies {
            (state.dead, state.is_lease_running) = (Some(self.id), true);
            self.died.cancel();
            let (ledger, id) = (self.ledger.clone(), self.id);
            tokio::spawn(sleep(LEASE).map(move |()| ledger.end_lease(id)));
        }
        dies
    }

    fn read<T: Send + 'static>(&self, read: impl FnOnce(&mut State) -> T) -> BoxFuture<'static, Result<T, Error>> {
        if self.died.is_cancelled() {
            return pending().boxed();
        }
        let value = read(&mut self.ledger.state.lock());
        sleep(Duration::from_millis(1)).map(|()| Ok(value)).boxed()
    }
}

impl Row {
    fn inbox(&mut self) -> Inbox {
        self.due = false;
        let answers = self.waits.iter().filter_map(|(id, answer)| Some((id.clone(), answer.clone()?)));
        Inbox { answers: answers.collect(), is_cancelled: self.cancelled }
    }
}

impl State {
    fn apply(&mut self, node: usize, checkpoint: Checkpoint) -> Result<(), Error> {
        let Checkpoint { family, epoch, opening, run_id, steps, closed, opened, is_background, transition, .. } =
            checkpoint;
        if let Some(Opening { retry }) = opening {
            let row = Row { node: Some(node), attended: true, awaits_retry: retry.is_some(), ..Row::default() };
            self.families.insert(family.clone(), row);
        }
        let row = self.families.get_mut(&family).filter(|row| row.epoch == epoch);
        let row = row.ok_or_else(|| Error::new(Reason::Conflict, "fenced"))?;
        row.background |= is_background;
        for (number, step) in steps {
            assert!(row.steps.insert((run_id.clone(), number), step).is_none(), "a step was written twice");
        }
        row.waits.retain(|(id, _)| !closed.contains(id));
        let new: Vec<_> =
            opened.iter().map(Wait::id).filter(|id| row.waits.iter().all(|(open, _)| open != id)).collect();
        row.waits.extend(new.into_iter().map(|id| (id, None)));
        match transition {
            None => {}
            Some(Transition::Unattended) => row.attended = false,
            Some(Transition::Park { answered, due_now, .. }) => {
                let has_news = row.cancelled || row.waits.iter().any(|(_, answer)| answer.is_some());
                (row.node, row.attended, row.due) = (None, false, due_now || has_news);
                row.awaits_retry &= !answered;
                self.is_answered |= answered;
            }
            Some(Transition::End { answered: false }) if row.awaits_retry => {
                (row.node, row.attended, row.background) = (None, false, false);
            }
            Some(Transition::End { answered }) => {
                self.families.remove(&family);
                self.is_answered |= answered;
            }
            Some(Transition::Unreadable) => panic!("the steps of {family} cannot be read"),
        }
        Ok(())
    }
}

impl Families for Node {
    fn checkpoint(
        &self,
        record: RecordWrite<'_>,
        checkpoint: Box<Checkpoint>,
    ) -> BoxFuture<'static, Result<(), Error>> {
        match record {
            RecordWrite::Unchanged => self.write(None, Some(*checkpoint)),
            RecordWrite::Progress(run, _) | RecordWrite::Whole(run) => self.write(Some(run), Some(*checkpoint)),
        }
    }

    fn news(&self) -> BoxFuture<'_, ()> {
        sleep(Duration::from_millis(20 + 7 * self.id as u64)).boxed()
    }

    fn due(&self, _: usize) -> BoxFuture<'_, Result<Vec<Due>, Error>> {
        self.read(|state| {
            let is_due = |row: &Row| row.due && row.node.map_or(row.background, |node| node == self.id);
            let due = state.families.iter().filter(|(_, row)| is_due(row));
            due.map(|(id, row)| Due { family: id.clone(), is_ours: row.node.is_some() }).collect()
        })
    }

    fn inbox<'a>(&'a self, family: &'a str, epoch: i64) -> BoxFuture<'a, Result<Inbox, Error>> {
        let is_ours = |row: &&mut Row| row.epoch == epoch && row.node == Some(self.id);
        self.read(|state| state.families.get_mut(family).filter(is_ours).map(Row::inbox).unwrap_or_default())
    }

    fn take<'a>(&'a self, family: &'a str, taker: Taker) -> BoxFuture<'a, Result<Option<StoredFamily>, Error>> {
        self.read(|state| {
            let may = |row: &&mut Row| if taker == Taker::Retry { row.awaits_retry } else { row.background && row.due };
            let row = state.families.get_mut(family).filter(|row| row.node.is_none()).filter(may)?;
            (row.node, row.epoch, row.attended) = (Some(self.id), row.epoch + 1, taker == Taker::Retry);
            let steps = row.steps.iter().map(|((id, _), step)| (id.clone(), step.clone())).collect();
            let (epoch, is_background) = (row.epoch, row.background);
            Some(StoredFamily { epoch, is_background, steps, last_event: None, inbox: row.inbox(), token: None })
        })
    }

    fn started_by(&self, _: [u8; 32]) -> BoxFuture<'_, Result<Vec<(String, Attendance)>, Error>> {
        self.read(|state| {
            let attendance = |row: &Row| match row.node.filter(|_| row.attended) {
                None => Attendance::Gone,
                Some(node) if node == self.id => Attendance::OnThisNode,
                Some(node) if state.dead == Some(node) => Attendance::OnAnotherNode { heartbeat: -1 },
                Some(_) => Attendance::OnAnotherNode { heartbeat: self.started.elapsed().as_secs() as i64 },
            };
            state
                .families
                .iter()
                .filter(|(_, row)| row.awaits_retry)
                .map(|(id, row)| (id.clone(), attendance(row)))
                .collect()
        })
    }

    fn key(&self, id: &str) -> Option<Arc<Key>> {
        Some(Arc::new(Key::unknown(id)))
    }

    fn definitions(&self) -> Arc<Definitions> {
        super::outside::definitions()
    }
}

impl Journal for Node {
    fn admit(&self) -> Result<(), Error> {
        Ok(())
    }

    fn save(&self, run: &Run) -> BoxFuture<'static, Result<(), Error>> {
        self.write(Some(run), None)
    }

    fn save_progress(&self, run: &Run, _: &mut Offset) -> BoxFuture<'static, Result<(), Error>> {
        self.write(Some(run), None)
    }
}

impl RateLimits for Node {
    fn count_start<'a>(&'a self, _: &'a Key) -> BoxFuture<'a, Result<(), Error>> {
        ready(Ok(())).boxed()
    }
}

impl Budgets for Node {
    fn is_budgeted(&self, _: &Key, _: Option<&str>) -> bool {
        false
    }

    fn reserve<'a>(&'a self, _: &'a Key, _: &'a Run, _: f64) -> BoxFuture<'a, Result<Reservation, Error>> {
        ready(Ok(Reservation::Made)).boxed()
    }

    fn release<'a>(&'a self, _: &'a Key, _: &'a Run) -> BoxFuture<'a, Result<(), Error>> {
        ready(Ok(())).boxed()
    }
}
