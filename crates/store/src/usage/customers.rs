//! Removes customers from the usage sums. What they used stays in the totals, under no customer.

use toolgate_wire::Error;

use super::Split;
use crate::db::Db;
use crate::registry::Snapshot;
use crate::store::Shared;
use crate::time::DAY;

const CHECKED_AT_ONCE: i64 = 256;

/// A customer with a budget keeps their daily sums, without their id, because the budget is checked against those.
pub(crate) fn forget_customer(db: &mut Db, snapshot: &Snapshot, label: i64) -> Result<(), Error> {
    let kept_grain = if snapshot.budgets.contains_key(&label) { Split::Customer.grain(DAY) } else { -1 };
    db.execute("DELETE FROM customers WHERE id = ?1", &[label.into()])?;
    let sql = "DELETE FROM rollups WHERE owner <> 0 AND owner = ?1 AND grain <> ?2";
    db.execute(sql, &[label.into(), kept_grain.into()]).map(drop)
}

/// Walks round and round all customers, a few at each sweep.
#[derive(Default)]
pub(crate) struct IdleCustomers {
    /// The label of the last one that was checked.
    after: Option<i64>,
}

impl IdleCustomers {
    /// Forgets those of the next few who have started no run for `customer_retention_days`.
    pub fn forget_some(&mut self, db: &mut Db, shared: &Shared, now: i64) -> Result<(), Error> {
        let sql = "SELECT id, (SELECT max(since) FROM rollups WHERE owner <> 0 AND owner = c.id AND grain = ?2)
                   FROM customers c WHERE id > ?1 ORDER BY id LIMIT ?3";
        let after = self.after.take().unwrap_or(i64::MIN);
        let customers = db.query(sql, &[after.into(), Split::Customer.grain(DAY).into(), CHECKED_AT_ONCE.into()])?;
        let oldest_kept = now - i64::from(shared.settings.customer_retention_days) * DAY;
        for customer in customers {
            let label = *self.after.insert(customer.integer(0)?);
            if customer.optional_integer(1)?.is_none_or(|last_day| last_day + DAY <= oldest_kept) {
                forget_customer(db, &shared.registry.snapshot(), label)?;
            }
        }
        Ok(())
    }
}
