//! One request to a provider, and the means to read its reply.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;

use crate::catalog::Model;
use crate::dialect::{Dialect, Upstream};
use crate::fit::fit;
use crate::reply::{Assembler, Reader, Restore};
use crate::{Ask, Checks, Error, Prompt, Warnings};

/// A `POST` of JSON, without its credentials.
#[derive(Clone, Debug)]
pub struct Outgoing {
    /// What follows the model's base URL, with any query.
    pub path: String,
    pub headers: Vec<(&'static str, Cow<'static, str>)>,
    pub body: Bytes,
}

pub struct Exchange<'a> {
    pub request: Outgoing,
    pub checks: Checks,
    upstream: &'static dyn Upstream,
    restore: Arc<Restore>,
    model: &'a Model,
}

impl<'a> Exchange<'a> {
    /// Fits the prompt to the model and writes it in `dialect`. The same inputs always give the same bytes.
    pub fn prepare(
        prompt: &Prompt,
        model: &'a Model,
        dialect: Dialect,
        ask: &Ask,
        warnings: &mut Warnings,
    ) -> Result<Self, Error> {
        let upstream = dialect.upstream();
        let (fitted, restore, checks) = fit(prompt, model, ask, warnings)?;
        let mut request = upstream.encode(&fitted);
        if let Some(path) = &model.quirks.path {
            request.path.clone_from(path);
        }
        Ok(Self { request, checks, upstream, restore: Arc::new(restore), model })
    }

    /// A reader for one successful response. `seed` should be random: ids are minted from it.
    pub fn reader(&self, streamed: bool, with_deltas: bool, seed: u64) -> Reader {
        let turn = Assembler::new(self.restore.clone(), seed, with_deltas);
        Reader::new(streamed.then(|| self.upstream.framer()), self.upstream.decoder(self.model), turn)
    }
}
