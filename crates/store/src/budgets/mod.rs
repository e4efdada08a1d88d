//! Budgets of keys and customers, held by reserving before each model turn and settling when the run ends.
//!
//! A budget's use is what the rollups say was spent, plus what runs under way have reserved. The transaction that writes
//! a run's last state also adds its spend and drops its reservation, so money is never in both or in neither.

mod pools;

use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::Offset;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_model::{BudgetPeriod, Key, Reservation, Run};
use toolgate_wire::{Error, Reason};

pub(crate) use self::pools::Pools;
use crate::db::{Db, RETRY_AFTER, Value};
use crate::digest::{customer_label, key_label};
use crate::log::Entry;
use crate::registry::{Kind, RegistryRow, Snapshot};
use crate::time::{self, DAY, HOUR};
use crate::usage::{Split, nano_usd, spent_by, usd};
use crate::{Editor, Store};

/// Keeps the sum of all reservations within an integer.
const MAX_RESERVATION_NANO_USD: i64 = 1 << 46;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Budget {
    #[schemars(range(min = 0))]
    pub budget_usd: f64,
    #[serde(default, deserialize_with = "toolgate_wire::json::null_as_default")]
    pub budget_period: BudgetPeriod,
}

/// A budget, and its use in the present period.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BudgetStatus {
    pub budget_usd: f64,
    pub budget_period: BudgetPeriod,
    /// By runs that have ended.
    pub spent_usd: f64,
    /// By runs under way.
    pub reserved_usd: f64,
    #[schemars(with = "Option<String>")]
    pub resets_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CustomerBudget {
    pub customer_id: String,
    pub budget: Budget,
}

impl Editor {
    /// Creates or replaces a customer's budget. What they have already spent in the period counts against it.
    pub async fn put_customer_budget(&self, customer_id: &str, budget: Budget) -> Result<(), Error> {
        if !(0.0..=f64::MAX).contains(&budget.budget_usd) {
            return Err(Error::invalid("budgetUsd", "it must be a number, and not negative"));
        }
        let stored = CustomerBudget { customer_id: customer_id.to_owned(), budget };
        let document = RegistryRow::new(Kind::Budget, &customer_label(customer_id).to_string(), Some(&stored))?;
        self.change(|_, _| Ok(((), vec![document]))).await
    }

    /// Returns whether there was one.
    pub async fn delete_customer_budget(&self, customer_id: &str) -> Result<bool, Error> {
        let label = customer_label(customer_id);
        self.change(move |latest, _| match latest.budgets.contains_key(&label) {
            true => Ok((true, vec![RegistryRow::deleted(Kind::Budget, &label.to_string())])),
            false => Ok((false, Vec::new())),
        })
        .await
    }
}

impl Store {
    /// From memory, in the order of the customers' ids.
    pub fn customer_budgets(&self) -> Vec<(String, Budget)> {
        let budgets = Arc::clone(&self.shared().registry.snapshot().budgets);
        let mut all: Vec<_> = budgets.values().map(|stored| (stored.customer_id.clone(), stored.budget)).collect();
        all.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        all
    }

    pub async fn customer_budget(&self, customer_id: &str) -> Result<Option<BudgetStatus>, Error> {
        self.status(self.customer_account(customer_id)).await
    }

    pub async fn key_budget(&self, key: &Key) -> Result<Option<BudgetStatus>, Error> {
        self.status(Account::of_key(key)).await
    }

    pub(crate) fn has_budget(&self, key: &Key, customer_id: Option<&str>) -> bool {
        key.grant.budget_usd.is_some() || customer_id.is_some_and(|id| self.customer_account(id).is_some())
    }

    /// The request may go ahead if each budget that applies has anything left, after what was spent and what other
    /// runs hold.
    pub(crate) async fn hold(&self, key: &Key, run: &Run, most_usd: f64) -> Result<Reservation, Error> {
        let accounts = self.accounts(key, run);
        let held = nano_usd(most_usd).min(MAX_RESERVATION_NANO_USD);
        // Only a run's first request draws on the pools. After that the database must know what the run has spent.
        let (pools, is_first) = (&self.shared().pools, run.responses.is_empty());
        let is_busy = is_first && pools.note_request(&accounts);
        if is_busy && pools.draw(&accounts, &run.id, held) {
            return Ok(Reservation::Made);
        }
        let (run_id, started, own) = (run.id.clone(), run.timestamp, spent_by(run));
        self.with(move |shared| {
            for account in accounts.iter().filter(|_| is_busy) {
                shared.pools.fill(shared, account, held)?;
            }
            if is_busy && shared.pools.draw(&accounts, &run_id, held) {
                return Ok(Reservation::Made);
            }
            let outcome = shared.database.write(|db| {
                let mut outcome = Reservation::Made;
                for account in &accounts {
                    db.lock(account.owner)?;
                    if let busy @ Reservation::Busy { .. } = account.check(db, &run_id, started, own)? {
                        outcome = busy;
                    }
                }
                let held = if outcome == Reservation::Made { held } else { 0 };
                if held > 0 || own > 0 || !is_first {
                    write_reservations(db, shared.node, &run_id, &accounts, own, held)?;
                }
                Ok::<_, Error>(outcome)
            })?;
            shared.pools.give_back([(run_id.as_str(), own)].into_iter().filter(|_| !is_first));
            if outcome != Reservation::Made {
                accounts.iter().try_for_each(|account| shared.pools.drain(shared, account))?;
            }
            Ok(outcome)
        })
        .await
    }

    pub(crate) async fn let_go(&self, key: &Key, run: &Run) -> Result<(), Error> {
        let accounts = self.accounts(key, run);
        let (run_id, own) = (run.id.clone(), spent_by(run));
        self.with(move |shared| {
            shared.database.write(|db| write_reservations(db, shared.node, &run_id, &accounts, own, 0))?;
            shared.pools.give_back([(run_id.as_str(), own)].into_iter());
            Ok(())
        })
        .await
    }

    /// Always the key's first, so that two reservations cannot wait for each other.
    fn accounts(&self, key: &Key, run: &Run) -> Vec<Account> {
        let customer = run.customer_id.as_deref().and_then(|id| self.customer_account(id));
        Account::of_key(key).into_iter().chain(customer).collect()
    }

    fn customer_account(&self, customer_id: &str) -> Option<Account> {
        let owner = customer_label(customer_id);
        let budget = self.shared().registry.snapshot().budgets.get(&owner)?.budget;
        Some(Account { split: Split::Customer, owner, budget })
    }

    async fn status(&self, account: Option<Account>) -> Result<Option<BudgetStatus>, Error> {
        let Some(account) = account else { return Ok(None) };
        let (Budget { budget_usd, budget_period }, now) = (account.budget, Timestamp::now());
        let used = self.with(move |shared| {
            shared.pools.drain(shared, &account)?;
            shared.database.read(|db| account.used(db, "", now))
        });
        let Used { settled, unsettled, held } = used.await?;
        let resets_at = period(budget_period, now).1.map(time::timestamp);
        Ok(Some(BudgetStatus {
            budget_usd,
            budget_period,
            spent_usd: usd(settled),
            reserved_usd: usd(unsettled + held),
            resets_at,
        }))
    }
}

/// A budget, and where its spend is summed.
#[derive(Clone, Copy)]
struct Account {
    split: Split,
    owner: i64,
    budget: Budget,
}

struct Used {
    /// By runs that have ended.
    settled: i64,
    /// Spent by runs under way.
    unsettled: i64,
    /// For their present requests.
    held: i64,
}

impl Account {
    fn of_key(key: &Key) -> Option<Self> {
        let budget =
            Budget { budget_usd: key.grant.budget_usd?, budget_period: key.grant.budget_period.unwrap_or_default() };
        Some(Self { split: Split::Key, owner: key_label(&key.id), budget })
    }

    fn holder(&self) -> &'static str {
        if self.split == Split::Key { "This key" } else { "This customer" }
    }

    /// What was spent in the period around `time`, and what runs other than `run_id` have reserved. It is one statement,
    /// so a run that settles meanwhile is seen on exactly one side.
    fn used(&self, db: &mut Db, run_id: &str, time: Timestamp) -> Result<Used, Error> {
        let (since, until) = period(self.budget.budget_period, time);
        let sums = db.row(
            "SELECT (SELECT CAST(sum(nano_usd) AS BIGINT) FROM rollups
                     WHERE owner <> 0 AND owner = ?1 AND grain = ?2 AND since >= ?3 AND since < ?4),
                    CAST(sum(spent) AS BIGINT), CAST(sum(held) AS BIGINT)
             FROM reservations WHERE owner = ?1 AND run_id <> ?5",
            &[
                self.owner.into(),
                self.split.grain(DAY).into(),
                since.into(),
                until.unwrap_or(i64::MAX).into(),
                run_id.into(),
            ],
        )?;
        Ok(Used { settled: sums.sum(0)?, unsettled: sums.sum(1)?, held: sums.sum(2)? })
    }

    fn check(&self, db: &mut Db, run_id: &str, started: Timestamp, own: i64) -> Result<Reservation, Error> {
        let Used { settled, unsettled, held } = self.used(db, run_id, started)?;
        let (holder, limit) = (self.holder(), self.budget.budget_usd);
        let left = nano_usd(limit) - settled - unsettled - own;
        if left <= 0 {
            let way_out = match period(self.budget.budget_period, started).1 {
                Some(end) => format!("It starts again at {}.", time::timestamp(end)),
                None => "Ask an admin for more.".into(),
            };
            return Err(Error::new(
                Reason::BudgetExceeded,
                format!("{holder} has spent its budget of ${limit}. {way_out}"),
            ));
        }
        if left <= held {
            let message = format!(
                "{holder} has ${} left of its budget of ${limit}, and runs under way have reserved it. \
                 Try again when they end; a lower `maxTokens` reserves less.",
                usd(left)
            );
            let refusal = Error::new(Reason::BudgetExceeded, message).retry_after(RETRY_AFTER);
            return Ok(Reservation::Busy { budget: self.owner, refusal });
        }
        Ok(Reservation::Made)
    }
}

/// Sets what a run, or a pool, has spent and holds under each account.
fn write_reservations(
    db: &mut Db,
    node: i64,
    id: &str,
    accounts: &[Account],
    spent: i64,
    held: i64,
) -> Result<(), Error> {
    let row = |account: &Account| {
        let [owner, node, spent, held, expires] =
            [account.owner, node, spent, held, time::now() + HOUR].map(Value::from);
        [id.into(), owner, node, spent, held, expires]
    };
    let sql = "INSERT INTO reservations VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (run_id, owner)
               DO UPDATE SET node = ?3, spent = ?4, held = ?5, expires = ?6";
    db.each(sql, accounts.iter().map(row)).map(drop)
}

/// The start of the period that `time` is in, and its end if it has one.
fn period(period: BudgetPeriod, time: Timestamp) -> (i64, Option<i64>) {
    let (today, date) = (time::floor(time.as_second(), DAY), Offset::UTC.to_datetime(time).date());
    let first = today - i64::from(date.day() - 1) * DAY;
    match period {
        BudgetPeriod::Day => (today, Some(today + DAY)),
        BudgetPeriod::Month => (first, Some(first + i64::from(date.days_in_month()) * DAY)),
        BudgetPeriod::Total => (0, None),
    }
}

/// Drops the reservations of the runs that end in this transaction. A customer's budget may have been deleted meanwhile.
pub(crate) fn settle(db: &mut Db, snapshot: &Snapshot, entries: &[&Entry]) -> Result<(), Error> {
    let ended = entries.iter().filter(|Entry { tally, .. }| {
        !tally.is_pending() && (tally.customer.is_some() || snapshot.has_budget(&tally.series.key_id))
    });
    db.each("DELETE FROM reservations WHERE run_id = ?1", ended.map(|entry| [(&entry.id).into()])).map(drop)
}

/// Drops what dead nodes had reserved, and what a run that was never saved has left behind.
pub(crate) fn release_abandoned(db: &mut Db, now: i64) -> Result<(), Error> {
    let sql = "DELETE FROM reservations WHERE expires < ?1 OR node NOT IN (SELECT id FROM nodes)";
    db.execute(sql, &[now.into()]).map(drop)
}
