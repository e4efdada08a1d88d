//! Encryption of stored secrets.

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use toolgate_wire::Error;

use crate::db::damaged;
use crate::digest::digest;

pub(crate) struct Cipher(LessSafeKey);

impl Cipher {
    pub fn from_hex(key: &str) -> Option<Self> {
        let key = hex::decode(key.trim_start_matches('\u{feff}').trim()).ok()?;
        UnboundKey::new(&AES_256_GCM, &key).ok().map(LessSafeKey::new).map(Self)
    }

    /// The result opens only for the same `place`, so it cannot be moved to a tool that would send it elsewhere.
    pub fn seal(&self, place: &[&str], mut plain: Vec<u8>) -> Result<String, Error> {
        let nonce: [u8; NONCE_LEN] = rand::random();
        self.0
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(digest(place)), &mut plain)
            .map_err(|_| damaged("a secret is too long to encrypt"))?;
        Ok(hex::encode(nonce) + &hex::encode(plain))
    }

    pub fn open(&self, place: &[&str], sealed: &[u8]) -> Option<Vec<u8>> {
        let mut sealed = hex::decode(sealed).ok()?;
        let (nonce, rest) = sealed.split_first_chunk_mut()?;
        let plain = self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(digest(place)), rest);
        plain.ok().map(|plain| plain.to_vec())
    }
}
