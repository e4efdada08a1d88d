//! Money that this node has reserved in one piece for a busy budget, and hands to its runs from memory.
//!
//! A pool is one row in `reservations`, so other nodes see it as reserved and the budget's promise is unchanged. It takes
//! only a small share of what is left. Near the end of a budget there is no pool, and each run reserves for itself.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use toolgate_wire::Error;

use super::{Account, Used};
use crate::store::Shared;
use crate::time::{self, DAY};
use crate::usage::nano_usd;

/// What others have spent beyond their reservations is seen within this time.
const LIFETIME: Duration = Duration::from_secs(1);
/// A budget is busy once it has had this many requests, each within [`LIFETIME`] of the one before.
const BUSY_REQUESTS: u32 = 32;
/// A pool is at most this part of what nobody has spent or reserved.
const SHARE: i64 = 8;
/// How many requests a pool must be able to serve, and may, if each is as dear as the one that it is filled for.
const MIN_REQUESTS: i64 = 16;
const MAX_REQUESTS: i64 = 1024;

#[derive(Default)]
pub(crate) struct Pools {
    state: Mutex<State>,
    /// Held while a pool's row is rewritten.
    writing: Mutex<()>,
}

#[derive(Default)]
struct State {
    by_owner: HashMap<i64, Pool>,
    /// What each run has taken, and from whose pools.
    runs: HashMap<String, (i64, [Option<i64>; 2])>,
}

struct Pool {
    account: Account,
    requests: u32,
    last_request: Instant,
    /// When its row was last written. It has none without this.
    filled: Option<(Instant, i64)>,
    free: i64,
    taken: i64,
}

impl Pool {
    fn has(&self, account: &Account, amount: i64) -> bool {
        let is_fresh = |(at, day): (Instant, i64)| at.elapsed() < LIFETIME && day == time::now() / DAY;
        self.free >= amount.max(1) && self.account.budget == account.budget && self.filled.is_some_and(is_fresh)
    }
}

impl Pools {
    /// Counts a request. Returns whether all its budgets are busy.
    pub(super) fn note_request(&self, accounts: &[Account]) -> bool {
        let (mut state, now, mut is_busy) = (self.state.lock(), Instant::now(), true);
        for account in accounts {
            let new = || Pool { account: *account, requests: 0, last_request: now, filled: None, free: 0, taken: 0 };
            let pool = state.by_owner.entry(account.owner).or_insert_with(new);
            pool.requests = if now - pool.last_request < LIFETIME { pool.requests.saturating_add(1) } else { 1 };
            pool.last_request = now;
            is_busy &= pool.requests > BUSY_REQUESTS;
        }
        is_busy
    }

    /// Takes `amount` from the pool of every account, or from none.
    pub(super) fn draw(&self, accounts: &[Account], run_id: &str, amount: i64) -> bool {
        let State { by_owner, runs } = &mut *self.state.lock();
        if !accounts.iter().all(|account| by_owner.get(&account.owner).is_some_and(|pool| pool.has(account, amount))) {
            return false;
        }
        let owners = [0, 1].map(|position| accounts.get(position).map(|account| account.owner));
        for owner in owners.iter().flatten() {
            by_owner
                .entry(*owner)
                .and_modify(|pool| (pool.free, pool.taken) = (pool.free - amount, pool.taken + amount));
        }
        runs.entry(run_id.to_owned()).or_insert((0, owners)).0 += amount;
        true
    }

    /// For runs whose spending the database now counts elsewhere. What each took and did not spend is free again.
    pub fn give_back<'a>(&self, spent: impl Iterator<Item = (&'a str, i64)>) {
        let State { by_owner, runs } = &mut *self.state.lock();
        if runs.is_empty() {
            return;
        }
        for (run_id, spent) in spent {
            let Some((taken, owners)) = runs.remove(run_id) else { continue };
            for owner in owners.into_iter().flatten() {
                by_owner
                    .entry(owner)
                    .and_modify(|pool| (pool.free, pool.taken) = (pool.free + taken - spent, pool.taken - taken));
            }
        }
    }

    /// Fills the account's pool for requests of `amount`, if the budget can spare enough.
    pub(super) fn fill(&self, shared: &Shared, account: &Account, amount: i64) -> Result<(), Error> {
        let _writing = self.writing.lock();
        if self.state.lock().by_owner.get(&account.owner).is_some_and(|pool| pool.has(account, amount)) {
            return Ok(());
        }
        self.rewrite(shared, account, amount.max(1))
    }

    /// Frees all of an account's pool that no run has taken.
    pub(super) fn drain(&self, shared: &Shared, account: &Account) -> Result<(), Error> {
        if self.state.lock().by_owner.get(&account.owner).is_none_or(|pool| pool.filled.is_none()) {
            return Ok(());
        }
        let _writing = self.writing.lock();
        self.rewrite(shared, account, 0)
    }

    /// Drains the pools that are no longer in use, and forgets the empty ones.
    pub fn tidy(&self, shared: &Shared) -> Result<(), Error> {
        let is_stale = |pool: &&Pool| pool.filled.is_some_and(|(at, _)| at.elapsed() > LIFETIME);
        let stale: Vec<_> = self.state.lock().by_owner.values().filter(is_stale).map(|pool| pool.account).collect();
        stale.iter().try_for_each(|account| self.drain(shared, account))?;
        let _writing = self.writing.lock();
        self.state.lock().by_owner.retain(|_, pool| pool.filled.is_some() || pool.last_request.elapsed() < LIFETIME);
        Ok(())
    }

    /// Makes the pool's row hold what runs have taken, and room for more requests of `amount`.
    fn rewrite(&self, shared: &Shared, account: &Account, amount: i64) -> Result<(), Error> {
        let Some(taken) = self.state.lock().by_owner.get_mut(&account.owner).map(|pool| {
            pool.free = 0;
            pool.taken
        }) else {
            return Ok(());
        };
        let (id, now) = (format!("pool of {}", shared.node), Timestamp::now());
        let granted = shared.database.write(|db| {
            db.lock(account.owner)?;
            let Used { settled, unsettled, held } = account.used(db, &id, now)?;
            let spare = (nano_usd(account.budget.budget_usd) - settled - unsettled - held - taken) / SHARE;
            let granted = if spare < MIN_REQUESTS * amount { 0 } else { spare.min(MAX_REQUESTS * amount) };
            match taken + granted {
                0 => _ = db.execute(DELETE, &[(&id).into(), account.owner.into()])?,
                held => super::write_reservations(db, shared.node, &id, &[*account], 0, held)?,
            }
            Ok::<_, Error>(granted)
        })?;
        if let Some(pool) = self.state.lock().by_owner.get_mut(&account.owner) {
            (pool.account, pool.free) = (*account, pool.free + granted);
            pool.filled = (taken + granted > 0).then(|| (Instant::now(), now.as_second() / DAY));
            // A budget that cannot spare a pool is not asked again at every request.
            pool.requests = if granted == 0 { 0 } else { pool.requests };
        }
        Ok(())
    }
}

const DELETE: &str = "DELETE FROM reservations WHERE run_id = ?1 AND owner = ?2";
