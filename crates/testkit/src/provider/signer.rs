//! Reasoning signatures that only the fake that issued them accepts.

use std::hash::{BuildHasher, Hash, RandomState};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{Item, Transcript};

/// One account's key. A signature is three keyed hashes: the content, all that came before it, and the signature before it.
#[derive(Default)]
pub(crate) struct Signer(RandomState);

impl Signer {
    pub fn sign(&self, content: &str, request: &Transcript, before: &[Item]) -> String {
        BASE64_STANDARD.encode([self.hash(content), self.prefix(request, before), self.hash(previous(before))].concat())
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
