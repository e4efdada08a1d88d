//! Which node drives a family, and what that node reads of it.

use toolgate_model::{Answer, Attendance, Due, Inbox, StoredFamily, Taker, WaitId, WaitKind};
use toolgate_wire::Error;

use super::answers::open_answer;
use super::checkpoints::{delete_events, delete_families};
use super::{ANSWERED, OPEN, now_ms};
use crate::db::{Db, Row, damaged};
use crate::store::Shared;
use crate::time;

/// A condition on a row of `runs`: the run goes on although its node has died.
pub(crate) const IS_IN_THE_BACKGROUND: &str = "EXISTS (SELECT 1 FROM steps s JOIN families f ON f.id = s.family
    WHERE s.run_id = runs.id AND s.number = 0 AND f.background = 1)";

/// A condition on a family, for the node `?2`. One whose token is held by a living node is left to that node.
const MAY_BE_TAKEN: &str =
    "node IS NULL AND background = 1 AND (holder IS NULL OR holder = ?2 OR holder NOT IN (SELECT id FROM nodes))";

pub(super) fn due(db: &mut Db, node: i64, limit: usize) -> Result<Vec<Due>, Error> {
    let sql = format!(
        "SELECT id, node FROM families WHERE due_at <= ?1 AND (node + 0 = ?2 OR ({MAY_BE_TAKEN})) ORDER BY due_at LIMIT ?3"
    );
    let rows = db.query(&sql, &[now_ms().into(), node.into(), (limit as i64).into()])?;
    rows.iter().map(|row| Ok(Due { family: row.text(0)?, is_ours: row.optional_integer(1)?.is_some() })).collect()
}

pub(super) fn inbox(db: &mut Db, shared: &Shared, family: &str, epoch: i64) -> Result<Inbox, Error> {
    let lock = "UPDATE families SET due_at = NULL WHERE id = ?1 AND node = ?2 AND epoch = ?3 RETURNING cancelled";
    match db.query(lock, &[family.into(), shared.node.into(), epoch.into()])?.pop() {
        Some(row) => read_inbox(db, shared, family, row.integer(0)? == 1),
        None => Ok(Inbox::default()),
    }
}

/// Expires the waits that are overdue. The family is then due again when the next one expires.
fn read_inbox(db: &mut Db, shared: &Shared, family: &str, is_cancelled: bool) -> Result<Inbox, Error> {
    let expire = format!("UPDATE waits SET state = {ANSWERED} WHERE family = ?1 AND state = {OPEN} AND expires <= ?2");
    db.execute(&expire, &[family.into(), now_ms().into()])?;
    let next_expiry = format!("SELECT min(expires) FROM waits WHERE family = ?1 AND state = {OPEN}");
    db.execute(&format!("UPDATE families SET due_at = ({next_expiry}) WHERE id = ?1"), &[family.into()])?;

    let sql = format!("SELECT run_id, call_id, kind, answer FROM waits WHERE family = ?1 AND state = {ANSWERED}");
    let answer = |row: &Row| {
        let id = wait_id(row, 0)?;
        let answer = row.optional_bytes(3)?.map(|sealed| open_answer(shared, &id, sealed)).transpose()?;
        Ok((id, answer.unwrap_or(Answer::Expired)))
    };
    let answers = db.query(&sql, &[family.into()])?.iter().map(answer).collect::<Result<_, Error>>()?;
    Ok(Inbox { answers, is_cancelled })
}

/// From the columns `run_id`, `call_id` and `kind`, the first of which is at `first`.
pub(super) fn wait_id(row: &Row, first: usize) -> Result<WaitId, Error> {
    let number = row.integer(first + 2)?;
    let kind = [WaitKind::Approval, WaitKind::Result, WaitKind::Token].into_iter().find(|kind| *kind as i64 == number);
    let kind = kind.ok_or_else(|| damaged("a wait is of an unknown kind"))?;
    Ok(WaitId { run_id: row.text(first)?, call_id: row.text(first + 1)?, kind })
}

pub(super) fn take(db: &mut Db, shared: &Shared, family: &str, taker: Taker) -> Result<Option<StoredFamily>, Error> {
    let (attended, condition) = match taker {
        Taker::Scheduler => (0, format!("{MAY_BE_TAKEN} AND due_at <= ?3")),
        Taker::Retry => (1, "node IS NULL AND fingerprint IS NOT NULL AND coalesce(expires * 1000, ?3) >= ?3".into()),
    };
    let sql = format!(
        "UPDATE families SET node = ?2, epoch = epoch + 1, attended = {attended}, holder = NULL, expires = NULL
         WHERE id = ?1 AND {condition} RETURNING epoch, background, cancelled"
    );
    let Some(row) = db.query(&sql, &[family.into(), shared.node.into(), now_ms().into()])?.pop() else {
        return Ok(None);
    };
    let steps =
        db.query("SELECT run_id, body FROM steps WHERE family = ?1 ORDER BY run_id, number", &[family.into()])?;
    let last_event = "SELECT number, body FROM events WHERE run_id = ?1 ORDER BY number DESC LIMIT 1";
    let last_event = db.query(last_event, &[family.into()])?.pop();
    Ok(Some(StoredFamily {
        epoch: row.integer(0)?,
        is_background: row.integer(1)? == 1,
        steps: steps.into_iter().map(|row| Ok((row.text(0)?, row.bytes(1)?.to_vec()))).collect::<Result<_, Error>>()?,
        last_event: last_event
            .map(|row| Ok::<_, Error>((row.integer(0)? as u64, row.bytes(1)?.to_vec())))
            .transpose()?,
        inbox: read_inbox(db, shared, family, row.integer(2)? == 1)?,
        token: None,
    }))
}

pub(super) fn started_by(db: &mut Db, node: i64, fingerprint: [u8; 32]) -> Result<Vec<(String, Attendance)>, Error> {
    let sql = "SELECT f.id, f.attended, f.node, n.expires FROM families f LEFT JOIN nodes n ON n.id = f.node
               WHERE f.fingerprint = ?1 AND coalesce(f.expires, ?2) >= ?2 ORDER BY f.attended, f.id LIMIT 64";
    let attendance = |row: &Row| {
        Ok::<_, Error>(match (row.integer(1)?, row.optional_integer(2)?, row.optional_integer(3)?) {
            (1, Some(driver), _) if driver == node => Attendance::OnThisNode,
            (1, Some(_), Some(heartbeat)) => Attendance::OnAnotherNode { heartbeat },
            _ => Attendance::Gone,
        })
    };
    let rows = db.query(sql, &[(&fingerprint).into(), time::now().into()])?;
    rows.iter().map(|row| Ok((row.text(0)?, attendance(row)?))).collect()
}

/// Takes families away from dead nodes. One in the background is due at once, and any other waits for a retry.
pub(crate) fn release_orphans(db: &mut Db) -> Result<(), Error> {
    let sql = "UPDATE families SET node = NULL, epoch = epoch + 1, attended = 0,
                      due_at = CASE WHEN background = 1 THEN 0 END,
                      expires = CASE WHEN background = 0 THEN ?1 + retry_seconds END
               WHERE node IS NOT NULL AND node NOT IN (SELECT id FROM nodes)";
    db.execute(sql, &[time::now().into()]).map(drop)
}

/// Deletes one batch of the families that no retry came for. Returns the bytes of the log that were freed, if any were.
pub(crate) fn expire(db: &mut Db, shared: &Shared, now: i64) -> Result<Option<i64>, Error> {
    let lock = "UPDATE families SET due_at = NULL
                WHERE expires < ?1 AND id IN (SELECT id FROM families WHERE expires < ?1 LIMIT 64) RETURNING id";
    let ids = db.texts(lock, &[now.into()])?;
    delete_families(db, ids.iter())?;
    let freed = if shared.settings.record_content { 0 } else { delete_events(db, ids.iter())? };
    Ok((!ids.is_empty()).then_some(freed))
}
