//! Writes a group of checkpoints, in the transaction that writes their records. Doing it again changes nothing.

use toolgate_model::{Approver, Checkpoint, Transition, WaitKind};
use toolgate_wire::Error;

use super::{ANSWERED, CLOSED, OPEN};
use crate::db::{Db, Value};
use crate::store::Shared;
use crate::time;

const TRY_UNREADABLE_AGAIN_SECONDS: i64 = 60;

/// Creates the families that are new, and locks all. Returns for each checkpoint whether it may be written.
pub(crate) fn fence(db: &mut Db, node: i64, checkpoints: &[&Checkpoint]) -> Result<Vec<bool>, Error> {
    let openings = checkpoints.iter().filter_map(|checkpoint| {
        let retry = checkpoint.opening.as_ref()?.retry.as_ref();
        let window = retry.map_or(0, |retry| retry.window.as_secs() as i64);
        Some([(&checkpoint.family).into(), node.into(), retry.map(|retry| &retry.fingerprint).into(), window.into()])
    });
    let open = "INSERT INTO families (id, node, attended, fingerprint, retry_seconds) VALUES (?1, ?2, 1, ?3, ?4)
                ON CONFLICT (id) DO NOTHING";
    db.each(open, openings)?;
    let lock = "UPDATE families SET background = CASE WHEN background > ?3 THEN background ELSE ?3 END
                WHERE id = ?1 AND epoch = ?2";
    let rows = checkpoints.iter().map(|it| [(&it.family).into(), it.epoch.into(), i64::from(it.is_background).into()]);
    Ok(db.each(lock, rows)?.iter().map(|locked| locked.changed == 1).collect())
}

/// Returns the bytes by which the log has grown.
pub(crate) fn write(db: &mut Db, shared: &Shared, checkpoints: &[&Checkpoint]) -> Result<i64, Error> {
    let steps = checkpoints.iter().flat_map(|it| {
        let (family, run_id) = (&it.family, &it.run_id);
        it.steps
            .iter()
            .map(move |(number, body)| [family.into(), run_id.into(), i64::from(*number).into(), body.into()])
    });
    db.each("INSERT INTO steps VALUES (?1, ?2, ?3, ?4) ON CONFLICT (family, run_id, number) DO NOTHING", steps)?;
    let added = write_events(db, checkpoints)?;
    write_waits(db, checkpoints)?;
    Ok(added - write_transitions(db, shared, checkpoints)?)
}

fn write_events(db: &mut Db, checkpoints: &[&Checkpoint]) -> Result<i64, Error> {
    let events = || checkpoints.iter().flat_map(|it| it.events.iter().map(|event| (&it.run_id, event)));
    let rows = events()
        .map(|(id, (number, body))| [id.into(), (*number as i64).into(), (body.len() as i64).into(), body.into()]);
    let inserts =
        db.each("INSERT INTO events VALUES (?1, ?2, ?3, ?4) ON CONFLICT (run_id, number) DO NOTHING", rows)?;
    Ok(events().zip(inserts).map(|((_, (_, body)), insert)| insert.changed as i64 * body.len() as i64).sum())
}

fn write_waits(db: &mut Db, checkpoints: &[&Checkpoint]) -> Result<(), Error> {
    let closed = checkpoints.iter().flat_map(|it| {
        let family = &it.family;
        it.closed
            .iter()
            .map(move |id| [family.into(), (&id.call_id).into(), (&id.run_id).into(), (id.kind as i64).into()])
    });
    let close = "WHERE family = ?1 AND call_id = ?2 AND run_id = ?3 AND kind = ?4";
    db.each(&format!("UPDATE waits SET state = {CLOSED}, answer = NULL {close}"), closed)?;

    let opened = checkpoints.iter().flat_map(|it| {
        it.opened.iter().map(|wait| {
            let call_id = Value::Bytes(wait.call_id.to_string().into_bytes().into());
            let [kind, needs_admin, expires] =
                [wait.kind as i64, (wait.approver == Some(Approver::Admin)).into(), wait.expires_at.as_millisecond()]
                    .map(Value::Integer);
            [(&it.family).into(), call_id, (&wait.run_id).into(), kind, needs_admin, expires]
        })
    });
    // One call can need the token more than once.
    let open = format!(
        "INSERT INTO waits VALUES (?1, ?2, ?3, ?4, {OPEN}, ?5, ?6, NULL, NULL) ON CONFLICT (family, call_id, run_id, kind)
         DO UPDATE SET state = {OPEN}, expires = excluded.expires WHERE waits.kind = {}",
        WaitKind::Token as i64
    );
    db.each(&open, opened)?;
    reschedule(db, checkpoints.iter().filter(|it| !it.opened.is_empty()).map(|it| &it.family))
}

/// Returns the bytes of the log that were freed.
fn write_transitions(db: &mut Db, shared: &Shared, checkpoints: &[&Checkpoint]) -> Result<i64, Error> {
    let (mut unattended, mut parked, mut kept, mut ended) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (mut waiting, mut due, mut unreadable, now) = (Vec::new(), Vec::new(), Vec::new(), time::now());
    for Checkpoint { family, transition, .. } in checkpoints {
        match transition {
            None => {}
            Some(Transition::Unattended) => unattended.push([family.into()]),
            Some(Transition::Park { answered, due_now, token }) => {
                parked.push([family.into(), i64::from(*answered).into(), token.as_ref().map(|_| shared.node).into()]);
                if *due_now { due.push([family.into()]) } else { waiting.push(family) }
            }
            Some(Transition::End { answered: false }) => kept.push(family),
            Some(Transition::End { answered: true }) => ended.push(family),
            Some(Transition::Unreadable) => {
                unreadable.push([family.into(), (now + TRY_UNREADABLE_AGAIN_SECONDS).into()])
            }
        }
    }
    db.each("UPDATE families SET attended = 0 WHERE id = ?1", unattended)?;
    db.each(
        "UPDATE families SET node = NULL, attended = 0, holder = coalesce(holder, ?3),
                fingerprint = CASE WHEN ?2 = CAST(0 AS BIGINT) THEN fingerprint END
         WHERE id = ?1",
        parked,
    )?;
    db.each("UPDATE families SET due_at = 0 WHERE id = ?1", due)?;
    reschedule(db, waiting.into_iter())?;
    db.each(
        "UPDATE families SET node = NULL, attended = 0, due_at = CASE WHEN background = 1 THEN CAST(?2 AS BIGINT) * 1000 END,
                expires = CASE WHEN background = 0 THEN ?2 END
         WHERE id = ?1",
        unreadable,
    )?;

    let keep = "UPDATE families SET node = NULL, attended = 0, background = 0, holder = NULL, due_at = NULL,
                       expires = ?2 + retry_seconds
                WHERE id = ?1 AND fingerprint IS NOT NULL";
    let keeps = db.each(keep, kept.iter().map(|family| [(*family).into(), now.into()]))?;
    ended.extend(kept.into_iter().zip(keeps).filter(|(_, keep)| keep.changed == 0).map(|(family, _)| family));
    delete_families(db, ended.iter().copied())?;
    // Events are content, and they do not outlast a run that was deleted while it was under way.
    let records = db.each("SELECT id FROM runs WHERE id = ?1", ended.iter().map(|id| [(*id).into()]))?;
    let unwanted =
        ended.into_iter().zip(records).filter(|(_, it)| it.rows.is_empty() || !shared.settings.record_content);
    delete_events(db, unwanted.map(|(id, _)| id))
}

/// Makes each family due at once if it has news, and otherwise when its first wait expires.
pub(super) fn reschedule<'a>(db: &mut Db, families: impl Iterator<Item = &'a String>) -> Result<(), Error> {
    let (waits, token) = ("FROM waits WHERE family = ?1", WaitKind::Token as i64);
    let sql = format!(
        "UPDATE families SET due_at = CASE
             WHEN cancelled = 1 OR EXISTS (SELECT 1 {waits} AND state = {ANSWERED}) THEN 0
             WHEN holder IS NOT NULL AND EXISTS (SELECT 1 {waits} AND state = {OPEN} AND kind = {token}) THEN 0
             ELSE (SELECT min(expires) {waits} AND state = {OPEN}) END
         WHERE id = ?1"
    );
    db.each(&sql, families.map(|family| [family.into()])).map(drop)
}

/// For runs that are being deleted. A family that a node drives is left to end, and is cancelled if it has no caller.
/// Returns the bytes of the log that were freed.
pub(crate) fn delete_with_runs(db: &mut Db, run_ids: &[String]) -> Result<i64, Error> {
    let sql = "UPDATE families SET fingerprint = NULL, cancelled = background, due_at = 0 WHERE id = ?1 RETURNING node";
    let found = db.each(sql, run_ids.iter().map(|id| [id.into()]))?;
    let idle = run_ids.iter().zip(&found).filter(|(_, it)| it.rows.first().is_some_and(|row| row.0[0] == Value::Null));
    delete_families(db, idle.map(|(id, _)| id))?;
    delete_events(db, run_ids.iter())
}

/// With their steps and their waits.
pub(super) fn delete_families<'a>(db: &mut Db, ids: impl Iterator<Item = &'a String> + Clone) -> Result<(), Error> {
    let deletions = db.each("DELETE FROM families WHERE id = ?1", ids.clone().map(|id| [id.into()]))?;
    let deleted =
        || ids.clone().zip(&deletions).filter(|(_, deletion)| deletion.changed > 0).map(|(id, _)| [id.into()]);
    db.each("DELETE FROM steps WHERE family = ?1", deleted())?;
    db.each("DELETE FROM waits WHERE family = ?1", deleted()).map(drop)
}

/// Returns the bytes that were freed.
pub(super) fn delete_events<'a>(db: &mut Db, run_ids: impl Iterator<Item = &'a String>) -> Result<i64, Error> {
    let deleted = db.each("DELETE FROM events WHERE run_id = ?1 RETURNING bytes", run_ids.map(|id| [id.into()]))?;
    deleted.iter().flat_map(|deletion| &deletion.rows).map(|row| row.integer(0)).sum()
}
