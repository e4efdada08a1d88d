//! What reaches a run from outside: decisions, results, the callback token and a cancel. A refusal changes nothing.

use jiff::Timestamp;
use secrecy::SecretString;
use serde_json::json;
use toolgate_model::{Answer, Approval, AsyncResult, CallRecord, Key, Run, Status, WaitId, WaitKind};
use toolgate_wire::{Error, Reason};

use super::checkpoints::reschedule;
use super::ownership::wait_id;
use super::{ANSWERED, OPEN, now_ms};
use crate::audit::{self, AuditAction, AuditEntry, AuditKind};
use crate::cipher::Cipher;
use crate::db::{Db, Row, damaged, from_json};
use crate::digest::digest;
use crate::store::Shared;
use crate::{Store, time};

const MAX_NAME_BYTES: usize = 256;
const MAX_MESSAGE_BYTES: usize = 4096;
/// How long a node has to notice that a run with no stored family was cancelled.
const CANCEL_KEPT_SECONDS: i64 = 60;

/// The waits of the run `?1` and its children that its record may still list, although the run can go on.
pub(crate) const ANSWERED_WAITS: &str = "w.run_id, w.call_id, w.kind FROM waits w JOIN families f ON f.id = w.family
    WHERE w.family IN (SELECT family FROM steps WHERE run_id = ?1 AND number = 0) AND w.state <> 2
    AND (w.state = 1 OR f.cancelled = 1 OR (w.kind = 2 AND coalesce(f.holder, f.node) IS NOT NULL))";

/// A run is `Pending` from the moment that it can go on, even before a node has taken it. Each row has the columns of
/// [`ANSWERED_WAITS`] from `first` on.
pub(crate) fn without_answered(mut run: Run, answered: &[&Row], first: usize) -> Result<Run, Error> {
    for row in answered {
        let id = wait_id(row, first)?;
        if run.waiting_for.extract_if(.., |wait| wait.id() == id).count() > 0 && run.status == Status::Waiting {
            run.status = Status::Pending;
        }
    }
    Ok(run)
}

impl Store {
    /// The run with this id, if it is the key's own or the key is an admin's. To any other key it does not exist.
    pub async fn run_to_act_on(&self, key: &Key, id: &str) -> Result<Run, Error> {
        let run = self.run(id).await?.filter(|run| key.is_admin() || run.key_id == key.id);
        run.ok_or_else(|| Error::new(Reason::NotFound, format!("There is no run `{id}`.")))
    }

    /// Approves or denies a call of the run or of one of its descendants. The first decision wins.
    pub async fn decide(&self, key: &Key, run_id: &str, call_id: &str, decision: Decision) -> Result<(), Error> {
        let Decision { approve: approved, by, message, token } = decision;
        for (field, text, limit) in [("by", &by, MAX_NAME_BYTES), ("message", &message, MAX_MESSAGE_BYTES)] {
            if text.as_ref().is_some_and(|text| text.len() > limit) {
                return Err(Error::invalid(field, format!("it may have up to {limit} bytes")));
            }
        }
        let approval = Approval { approved, key_id: key.id.clone(), by, message, at: Timestamp::now() };
        self.answer(key, run_id, call_id, Answer::Decision(approval), token).await
    }

    /// Delivers an async tool's result. The first one wins.
    pub async fn deliver(
        &self,
        key: &Key,
        run_id: &str,
        call_id: &str,
        result: AsyncResult,
        token: Option<SecretString>,
    ) -> Result<(), Error> {
        self.answer(key, run_id, call_id, Answer::Result(result), token).await
    }

    /// Gives this node the callback token of a run that has not ended, so that this node continues it.
    pub async fn hand_over_token(&self, key: &Key, run_id: &str, token: SecretString) -> Result<(), Error> {
        let run = self.run_to_act_on(key, run_id).await?;
        self.change_family(move |db, shared| match lock_family(db, &run.id)? {
            Some(family) => hold_token(db, shared, &family, token).map(|()| Some(family)),
            None if run.status.has_ended() => Err(conflict(format!("The run has ended as `{}`.", run.status.as_str()))),
            None => Ok(None),
        })
        .await
    }

    /// Asks for the run to end as `Cancelled`. A run that has ended stays as it is, but no retry continues it.
    pub async fn cancel(&self, key: &Key, run_id: &str) -> Result<(), Error> {
        let run = self.run_to_act_on(key, run_id).await?;
        if let Some(parent) = run.parent_run_id.as_ref().filter(|_| !run.status.has_ended()) {
            return Err(conflict(format!("This is a child run. Cancel its parent, {parent}.")));
        }
        self.change_family(move |db, _| {
            // A run that has not been stored as a family gets a row, so that its node hears of the cancel.
            let sql = "INSERT INTO families (id, node, expires) SELECT id, node, ?2 FROM runs
                       WHERE id = ?1 AND node IS NOT NULL ON CONFLICT (id) DO NOTHING";
            db.execute(sql, &[(&run.id).into(), (time::now() + CANCEL_KEPT_SECONDS).into()])?;
            let sql = "UPDATE families SET cancelled = 1, fingerprint = NULL,
                              due_at = CASE WHEN node IS NOT NULL OR background = 1 THEN 0 END WHERE id = ?1";
            db.execute(sql, &[(&run.id).into()]).map(|_| None)
        })
        .await
    }

    async fn answer(
        &self,
        key: &Key,
        run_id: &str,
        call_id: &str,
        answer: Answer,
        token: Option<SecretString>,
    ) -> Result<(), Error> {
        self.run_to_act_on(key, run_id).await?;
        let posted =
            Posted { run_id: run_id.into(), call_id: call_id.into(), key: key.clone(), answer: answer.clone() };
        let stored = self.with(move |shared| shared.database.write(|db| posted.store(db, shared, token))).await?;
        self.shared().due.notify_one();
        if stored { Ok(()) } else { self.compare_with_record(run_id, call_id, &answer).await }
    }

    /// `change` returns the family that is to be rescheduled, if any is.
    async fn change_family(
        &self,
        change: impl FnOnce(&mut Db, &Shared) -> Result<Option<String>, Error> + Send + 'static,
    ) -> Result<(), Error> {
        self.with(|shared| {
            shared.database.write(|db| change(db, shared).and_then(|family| reschedule(db, family.iter())))?;
            shared.due.notify_one();
            Ok(())
        })
        .await
    }

    /// For a call that waits for no such answer. Repeating the answer that it once got is still a success.
    async fn compare_with_record(&self, run_id: &str, call_id: &str, answer: &Answer) -> Result<(), Error> {
        let mut unread = vec![run_id.to_owned()];
        while let Some(id) = unread.pop() {
            let calls = self.run(&id).await?.map(|run| run.tool_calls).unwrap_or_default();
            if let Some(call) = calls.iter().find(|call| call.id == call_id) {
                return compare(call, answer);
            }
            unread.extend(calls.into_iter().filter_map(|call| call.child_run_id));
        }
        Err(Error::new(Reason::NotFound, format!("The run {run_id} has no call `{call_id:.200}`.")))
    }
}

pub struct Decision {
    pub approve: bool,
    pub by: Option<String>,
    pub message: Option<String>,
    /// The callback token, if the request came with one.
    pub token: Option<SecretString>,
}

struct Posted {
    run_id: String,
    call_id: String,
    key: Key,
    answer: Answer,
}

impl Posted {
    /// False if the call has no wait for an answer of this kind.
    fn store(&self, db: &mut Db, shared: &Shared, token: Option<SecretString>) -> Result<bool, Error> {
        let Some(family) = lock_family(db, &self.run_id)? else { return Ok(false) };
        let Some(row) = self.find_wait(db, &family)? else { return Ok(false) };
        if row.integer(4)? == 1 && !self.key.is_admin() {
            return Err(Error::new(
                Reason::Forbidden,
                "Only a key with the role `admin` may decide on this tool's calls.",
            ));
        }
        let plain = serde_json::to_vec(&self.answer).map_err(damaged)?;
        let verdict = match &self.answer {
            Answer::Decision(approval) => digest(&[if approval.approved { "approved" } else { "denied" }]),
            _ => digest(&[&String::from_utf8_lossy(&plain)]),
        };
        match row.optional_bytes(6)? {
            Some(first) if *first == verdict => {}
            Some(_) => return Err(contrary(&self.answer)),
            None if row.integer(3)? != OPEN || row.integer(5)? <= now_ms() || row.integer(7)? == 1 => {
                return Err(conflict("It is too late: the wait has expired, or the call or its run has ended."));
            }
            None => {
                let id = wait_id(&row, 0)?;
                let sealed = shared.registry.cipher().seal(&place(&id), plain)?;
                let sql = format!(
                    "UPDATE waits SET state = {ANSWERED}, answer = ?5, verdict = ?6
                     WHERE family = ?1 AND call_id = ?2 AND run_id = ?3 AND kind = ?4"
                );
                let [family, call_id, run_id, sealed] = [&family, &id.call_id, &id.run_id, &sealed].map(Into::into);
                db.execute(&sql, &[family, call_id, run_id, (id.kind as i64).into(), sealed, (&verdict).into()])?;
                if let Answer::Decision(Approval { approved, by, .. }) = &self.answer {
                    let action = if *approved { AuditAction::Approve } else { AuditAction::Deny };
                    let entry = AuditEntry::new(Some(&self.key), action, AuditKind::Call, &id.call_id);
                    audit::add(db, &[entry.with(json!({"runId": id.run_id, "by": by}))])?;
                }
            }
        }
        token.into_iter().try_for_each(|token| hold_token(db, shared, &family, token))?;
        reschedule(db, [&family].into_iter()).map(|()| true)
    }

    /// The named run's own call, or else the one call of the family that has this id.
    fn find_wait(&self, db: &mut Db, family: &str) -> Result<Option<Row>, Error> {
        let kind = if matches!(self.answer, Answer::Decision(_)) { WaitKind::Approval } else { WaitKind::Result };
        let sql = "SELECT w.run_id, w.call_id, w.kind, w.state, w.needs_admin, w.expires, w.verdict, f.cancelled
                   FROM waits w JOIN families f ON f.id = w.family WHERE w.family = ?1 AND w.call_id = ?2 AND w.kind = ?3";
        let mut rows = db.query(sql, &[family.into(), (&self.call_id).into(), (kind as i64).into()])?;
        match rows.iter().position(|row| row.bytes(0).is_ok_and(|id| id == self.run_id.as_bytes())) {
            Some(own) => Ok(Some(rows.swap_remove(own))),
            None if family != self.run_id => Ok(None),
            None if rows.len() > 1 => {
                Err(conflict("Several child runs have a call with this id. Use the wait's `runId`."))
            }
            None => Ok(rows.pop()),
        }
    }
}

/// The family that a run belongs to, unless that has ended.
fn lock_family(db: &mut Db, run_id: &str) -> Result<Option<String>, Error> {
    let sql = "UPDATE families SET epoch = epoch
               WHERE id IN (SELECT family FROM steps WHERE run_id = ?1 AND number = 0) AND expires IS NULL RETURNING id";
    Ok(db.texts(sql, &[run_id.into()])?.pop())
}

fn hold_token(db: &mut Db, shared: &Shared, family: &str, token: SecretString) -> Result<(), Error> {
    shared.tokens.replace(family, token);
    db.execute("UPDATE families SET holder = ?2 WHERE id = ?1", &[family.into(), shared.node.into()]).map(drop)
}

pub(super) fn open_answer(shared: &Shared, id: &WaitId, sealed: &[u8]) -> Result<Answer, Error> {
    from_json(&shared.registry.cipher().open(&place(id), sealed).ok_or_else(|| damaged("an answer does not decrypt"))?)
}

/// For a change of the secret key.
pub(crate) fn encrypt_answers_again(db: &mut Db, old: &Cipher, new: &Cipher) -> Result<(), Error> {
    for row in db.query("SELECT run_id, call_id, kind FROM waits WHERE answer IS NOT NULL", &[])? {
        // One at a time, since a result may hold files.
        let (id, this_one) = (wait_id(&row, 0)?, "run_id = ?1 AND call_id = ?2 AND kind = ?3");
        let sealed = db.row(&format!("SELECT answer FROM waits WHERE {this_one}"), &row.0)?;
        let plain = old.open(&place(&id), sealed.bytes(0)?).ok_or_else(|| damaged("an answer does not decrypt"))?;
        let sealed = new.seal(&place(&id), plain)?;
        db.execute(
            &format!("UPDATE waits SET answer = ?4 WHERE {this_one}"),
            &[&row.0[..], &[(&sealed).into()]].concat(),
        )?;
    }
    Ok(())
}

fn place(id: &WaitId) -> [&str; 3] {
    ["answer", &id.run_id, &id.call_id]
}

fn compare(call: &CallRecord, answer: &Answer) -> Result<(), Error> {
    match (answer, &call.approval) {
        (Answer::Decision(new), Some(first)) if new.approved == first.approved => Ok(()),
        (Answer::Decision(_), Some(_)) => Err(contrary(answer)),
        (Answer::Decision(_), None) => {
            Err(conflict("The call is not waiting for a decision: it needs none, its wait expired, or its run ended."))
        }
        (Answer::Result(new), _) if call.http_status == Some(202) && call.result.as_ref() == Some(&new.content) => {
            Ok(())
        }
        _ => {
            Err(conflict("The call is not waiting for a result: it has one, its tool is not async, or its run ended."))
        }
    }
}

fn contrary(answer: &Answer) -> Error {
    conflict(match answer {
        Answer::Decision(Approval { approved: true, .. }) => "The call has already been denied.",
        Answer::Decision(_) => "The call has already been approved.",
        _ => "The call already has another result.",
    })
}

fn conflict(message: impl Into<String>) -> Error {
    Error::new(Reason::Conflict, message)
}
