//! Reasoning signatures that only the fake that issued them accepts.

use std::hash::{BuildHasher, Hash, RandomState};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{Item, Transcript};

/// What a signature says about the reasoning that it came back with.
#[derive(PartialEq)]
pub(crate) enum Signature {
    Valid,
    /// Not issued by this fake.
    Foreign,
    /// Issued for other content.
    Edited,
    /// Issued by this model in a conversation that began differently.
    Moved,
}

/// One account's key. A signature is keyed hashes of the content, the model, all that came before it and the previous
/// signature, sealed by a hash of those four; so nothing needs to be remembered.
#[derive(Default)]
pub(crate) struct Signer(RandomState);

type Claims = [[u8; 8]; 4];

impl Signer {
    pub fn sign(&self, content: &str, request: &Transcript, before: &[Item]) -> String {
        let claims = self.claims(content, request, before);
        BASE64_STANDARD.encode([claims.as_flattened(), &self.hash(claims)].concat())
    }

    pub fn issued(&self, signature: &str) -> bool {
        self.open(signature).is_some()
    }

    pub fn verify(&self, signature: &str, content: &str, request: &Transcript, before: &[Item]) -> Signature {
        let Some(signed) = self.open(signature) else { return Signature::Foreign };
        let [content, model, prefix, link] = self.claims(content, request, before);
        // Dropping the oldest reasoning is allowed, and another model's is ignored.
        let moved = signed[2] != prefix || (signed[3] != link && previous(before).is_some());
        if signed[0] != content {
            Signature::Edited
        } else if signed[1] == model && moved {
            Signature::Moved
        } else {
            Signature::Valid
        }
    }

    fn open(&self, signature: &str) -> Option<Claims> {
        let bytes = BASE64_STANDARD.decode(signature).ok()?;
        let (seal, claims) = bytes.as_chunks().0.split_last()?;
        Claims::try_from(claims).ok().filter(|claims| self.hash(claims) == *seal)
    }

    fn claims(&self, content: &str, request: &Transcript, before: &[Item]) -> Claims {
        [self.hash(content), self.hash(&request.model), self.prefix(request, before), self.hash(previous(before))]
    }

    fn prefix(&self, request: &Transcript, before: &[Item]) -> [u8; 8] {
        let visible = |item: &&Item| match item {
            Item::Reasoning { .. } => false,
            Item::Text(_, text) => !text.trim().is_empty(),
            _ => true,
        };
        self.hash((&request.system, &request.tools, before.iter().filter(visible).collect::<Vec<_>>()))
    }

    fn hash(&self, value: impl Hash) -> [u8; 8] {
        self.0.hash_one(value).to_be_bytes()
    }
}

fn previous(before: &[Item]) -> Option<&str> {
    before
        .iter()
        .rev()
        .find_map(|item| if let Item::Reasoning { signature, .. } = item { signature.as_deref() } else { None })
}
