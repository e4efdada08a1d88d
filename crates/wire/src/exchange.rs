//! One request to a provider, and the means to read its reply.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;

use crate::catalog::Model;
use crate::dialect::Upstream;
use crate::fit::{check_abilities, fit, forward};
use crate::reply::{Assembler, Reader, Restore};
use crate::{Ask, Checks, Error, Message, Prompt, Reason, Warnings};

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
    /// Writes the request for the model. The same inputs always give the same bytes.
    pub fn prepare(prompt: &Prompt, model: &'a Model, ask: &Ask, warnings: &mut Warnings) -> Result<Self, Error> {
        check_abilities(prompt, model)?;
        let model = model.serving(prompt);
        let is_built_in = || Error::invalid("model", format_args!("{} is answered by the gateway itself", model.id));
        let upstream = model.dialect.ok_or_else(is_built_in)?.upstream();
        let (mut request, mut restore, checks) = match forward(prompt, model, ask, warnings)? {
            Some(forwarded) => forwarded,
            None if ask.insist
                && prompt.messages.iter().flat_map(Message::documents).any(prompt.forwarded_files(model)) =>
            {
                let problem =
                    format!("{} must be asked again in a form that has no file URLs. Send their bytes", model.id);
                return Err(Error::new(Reason::FileUnsupported, problem + "."));
            }
            None => {
                let (fitted, restore, checks) = fit(prompt, model, ask, warnings)?;
                (upstream.encode(&fitted), restore, checks)
            }
        };
        if let Some(original) = prompt.extras.original_for(model) {
            restore.price_options.clone_from(&original.notes.price_options);
        }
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
