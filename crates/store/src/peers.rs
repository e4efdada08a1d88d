//! Encrypted messages between the nodes that share a database.
//!
//! A message may hold a callback token. So each pair of nodes agrees on a key by X25519, from private keys that exist
//! only in their memory. Neither the database nor `TOOLGATE_SECRET_KEY` opens a message, or can forge one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce};
use ring::hkdf::{HKDF_SHA256, Salt};
use tokio::sync::mpsc;
use toolgate_wire::{Error, Reason};
use x25519_dalek::{PublicKey, StaticSecret};

use crate::Store;
use crate::db::{Notifications, damaged};

const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
const INBOX_MESSAGES: usize = 16;
const MAX_KEPT_KEYS: usize = 1024;

pub(crate) struct Peers {
    private_key: StaticSecret,
    pub public_key: PublicKey,
    agreed: Mutex<HashMap<i64, Arc<LessSafeKey>>>,
    notifications: Notifications,
}

impl Peers {
    pub fn new() -> Self {
        let private_key = StaticSecret::from(rand::random::<[u8; 32]>());
        let public_key = PublicKey::from(&private_key);
        Self { private_key, public_key, agreed: Mutex::default(), notifications: Notifications::default() }
    }

    fn agree(&self, theirs: PublicKey) -> Result<LessSafeKey, Error> {
        let secret =
            Salt::new(HKDF_SHA256, b"toolgate peers").extract(self.private_key.diffie_hellman(&theirs).as_bytes());
        let key = secret.expand(&[], &AES_256_GCM).map_err(|_| damaged("a node's public key is unusable"))?;
        Ok(LessSafeKey::new(key.into()))
    }
}

impl Store {
    /// This process, among all that have used the database.
    pub fn node(&self) -> i64 {
        self.shared().node
    }

    /// This node, and the others that it can send messages to.
    pub async fn nodes(&self) -> Result<Vec<i64>, Error> {
        let (node, sql) = (self.node(), "SELECT id FROM nodes WHERE id <> ?1 AND public_key IS NOT NULL");
        let others = self.read(move |db| db.query(sql, &[node.into()])).await?;
        others.iter().map(|row| row.integer(0)).chain([Ok(node)]).collect()
    }

    /// The message arrives at most once. Messages to one node keep their order.
    pub async fn send_to_node(&self, node: i64, message: Vec<u8>) -> Result<(), Error> {
        let sealed = seal(&*self.key_for(node).await?, self.node(), message)?;
        self.shared().peers.notifications.send(node, &sealed).await
    }

    /// Calls `handle` with each message for this node and its sender, for as long as the future is polled.
    pub async fn receive_from_nodes(&self, mut handle: impl FnMut(i64, &[u8])) {
        let (shared, (inbox, mut arrived)) = (self.shared(), mpsc::channel(INBOX_MESSAGES));
        let receive = async {
            loop {
                let error = shared.peers.notifications.receive(&shared.database, shared.node, &inbox).await;
                tracing::debug!(%error, "cannot hear from the other nodes");
                tokio::time::sleep(RECONNECT_PAUSE).await;
            }
        };
        let deliver = async {
            while let Some(mut sealed) = arrived.recv().await {
                let Some(sender) = sealed.last_chunk().copied().map(i64::from_be_bytes) else { continue };
                match self.key_for(sender).await.ok().and_then(|key| open(&key, &mut sealed)) {
                    Some(message) => handle(sender, message),
                    None => tracing::debug!("ignored a message that is not from a live node"),
                }
            }
        };
        tokio::select! {
            () = receive => {}
            () = deliver => {}
        }
    }

    async fn key_for(&self, node: i64) -> Result<Arc<LessSafeKey>, Error> {
        let peers = &self.shared().peers;
        if let Some(key) = peers.agreed.lock().get(&node) {
            return Ok(key.clone());
        }
        let sql = "SELECT public_key FROM nodes WHERE id = ?1 AND public_key IS NOT NULL";
        let row = self.read(move |db| db.query(sql, &[node.into()])).await?.pop();
        let row = row.ok_or_else(|| Error::new(Reason::NotFound, "That node of the gateway has stopped."))?;
        let key = Arc::new(peers.agree(<[u8; 32]>::try_from(row.bytes(0)?).map_err(damaged)?.into())?);
        let mut agreed = peers.agreed.lock();
        if agreed.len() >= MAX_KEPT_KEYS {
            agreed.clear();
        }
        agreed.insert(node, key.clone());
        Ok(key)
    }
}

/// The ciphertext, then the nonce, then the sender.
fn seal(key: &LessSafeKey, sender: i64, mut message: Vec<u8>) -> Result<Vec<u8>, Error> {
    let (nonce, sender): ([u8; NONCE_LEN], _) = (rand::random(), sender.to_be_bytes());
    key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(sender), &mut message)
        .map_err(|_| damaged("a message is too long to encrypt"))?;
    message.extend(nonce.into_iter().chain(sender));
    Ok(message)
}

fn open<'a>(key: &LessSafeKey, sealed: &'a mut [u8]) -> Option<&'a [u8]> {
    let (rest, sender) = sealed.split_last_chunk_mut::<8>()?;
    let (ciphertext, nonce) = rest.split_last_chunk_mut()?;
    Some(key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(*sender), ciphertext).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_receiver_opens_a_message() {
        let [sender, receiver, third] = [(); 3].map(|()| Peers::new());
        let sealed = seal(&sender.agree(receiver.public_key).unwrap(), 7, b"the token".to_vec()).unwrap();
        assert!(!sealed.windows(5).any(|bytes| bytes == b"token"));
        let opens = |peers: &Peers, mut sealed: Vec<u8>| {
            open(&peers.agree(sender.public_key).unwrap(), &mut sealed).map(<[u8]>::to_vec)
        };
        assert_eq!(opens(&receiver, sealed.clone()).unwrap(), b"the token");
        assert_eq!(opens(&third, sealed.clone()), None);
        for index in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[index] ^= 1;
            assert_eq!((opens(&receiver, changed), opens(&receiver, sealed[..index].to_vec())), (None, None));
        }
    }
}
