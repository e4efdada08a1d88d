//! Console sessions that were ended before they expired. A session is known by its key and its expiry.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use toolgate_wire::Error;

use super::{Kind, RegistryRow};
use crate::Store;

/// Past this many, all of a key's older sessions end too, so that its document stays small.
const MAX_REMEMBERED: usize = 256;

/// Those of one key, as their expiries in microseconds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SignOuts {
    all_up_to: i64,
    later: BTreeSet<i64>,
}

impl Store {
    pub fn has_signed_out(&self, key_id: &str, expiry: i64) -> bool {
        let snapshot = self.shared().registry.snapshot();
        snapshot.sign_outs.get(key_id).is_some_and(|ended| expiry <= ended.all_up_to || ended.later.contains(&expiry))
    }

    /// Returns once no node accepts the session.
    pub async fn sign_out(&self, key_id: &str, expiry: i64) -> Result<(), Error> {
        let (key_id, now) = (key_id.to_owned(), Timestamp::now().as_microsecond());
        self.editor(None)
            .change(move |latest, _| {
                let mut ended = latest.sign_outs.get(&key_id).cloned().unwrap_or_default();
                ended.later.insert(expiry);
                ended.later.retain(|expiry| *expiry > now);
                if ended.later.len() > MAX_REMEMBERED {
                    ended.all_up_to = ended.later.pop_first().unwrap_or_default().max(ended.all_up_to);
                }
                Ok(((), vec![RegistryRow::new(Kind::SignOuts, &key_id, Some(&ended))?]))
            })
            .await
    }
}
