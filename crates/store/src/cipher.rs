//! What the secret key does: it encrypts stored secrets, and signs.

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac::{self, HMAC_SHA256};
use toolgate_wire::Error;

use crate::db::damaged;
use crate::digest::digest;

pub(crate) struct Cipher {
    sealing: LessSafeKey,
    signing: hmac::Key,
}

impl Cipher {
    pub fn from_hex(key: &str) -> Option<Self> {
        let key = hex::decode(key.trim_start_matches('\u{feff}').trim()).ok()?;
        let sealing = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &key).ok()?);
        let derived = hmac::sign(&hmac::Key::new(HMAC_SHA256, &key), b"signing key");
        Some(Self { sealing, signing: hmac::Key::new(HMAC_SHA256, derived.as_ref()) })
    }

    pub fn sign(&self, parts: &[&str]) -> String {
        hex::encode(hmac::sign(&self.signing, &digest(parts)))
    }

    /// The result opens only for the same `place`, so it cannot be moved to a tool that would send it elsewhere.
    pub fn seal(&self, place: &[&str], mut plain: Vec<u8>) -> Result<String, Error> {
        let nonce: [u8; NONCE_LEN] = rand::random();
        self.sealing
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(digest(place)), &mut plain)
            .map_err(|_| damaged("a secret is too long to encrypt"))?;
        Ok(hex::encode(nonce) + &hex::encode(plain))
    }

    pub fn open(&self, place: &[&str], sealed: &[u8]) -> Option<Vec<u8>> {
        let mut sealed = hex::decode(sealed).ok()?;
        let (nonce, rest) = sealed.split_first_chunk_mut()?;
        let plain = self.sealing.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(digest(place)), rest);
        plain.ok().map(|plain| plain.to_vec())
    }
}
