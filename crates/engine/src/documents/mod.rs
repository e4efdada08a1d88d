//! Makes each file one that the model reads, whether a user, a caller's tool or a stored tool sent it.
//!
//! ```text
//! fetch ─────┐
//! response ──┼─▶ content ─▶ fit (room) ─▶ cache ─▶ workers ─▶ child process
//! base64 ────┘
//! ```
//!
//! [`Files`] is shared by all runs. [`RunFiles`] holds what one run has loaded and made, so that no round repeats it.

mod cache;
mod content;
mod fetch;
mod fit;
mod held;
mod room;
mod secrets;
mod settings;
mod workers;

use std::fmt::Display;
use std::sync::Arc;

use toolgate_wire::catalog::{Catalog, Model};
use toolgate_wire::{Error, Reason};

use self::cache::Cache;
pub(crate) use self::cache::{Extraction, Key, Made};
pub(crate) use self::content::Content;
pub(crate) use self::fit::{Fitter, Form, Unseen};
pub(crate) use self::held::{RunFiles, inline_data_urls};
use self::room::Room;
pub(crate) use self::secrets::{Found, hide_secrets};
pub use self::settings::FileSettings;
use self::workers::Workers;

/// The child processes that parse files, and the cache of what they made.
pub struct Files {
    workers: Workers,
    cache: Cache,
    /// In the order in which they are tried. Empty if none is configured.
    pub(crate) vision_models: Vec<Arc<Model>>,
    vision_pages: usize,
}

impl Files {
    /// The running program must answer [`toolgate_files::worker::SUBCOMMAND`].
    pub fn new(settings: &FileSettings, catalog: &Catalog) -> Result<Self, Error> {
        let field = "[files] vision_model";
        let resolved = settings.vision_model.as_deref().map(|name| catalog.resolve(name)).transpose();
        let vision_models =
            resolved.map_err(|cause| Error::invalid(field, cause.message.trim_end_matches('.')))?.unwrap_or_default();
        if let Some(blind) = vision_models.iter().find(|model| !Room::new(model, 0).reads_images()) {
            return Err(Error::invalid(field, format!("{} reads no images", blind.id)));
        }
        Ok(Self {
            workers: Workers::new(settings)?,
            cache: Cache::new(settings.cache_bytes),
            vision_models,
            vision_pages: settings.vision_pages,
        })
    }

    pub fn has_vision(&self) -> bool {
        !self.vision_models.is_empty()
    }
}

/// The file's own fault. Like [`unsupported`], it is half a sentence until [`named`] completes it.
pub(crate) fn unreadable(cause: impl Display) -> Error {
    Error::new(Reason::FileUnreadable, cause.to_string())
}

fn unsupported(cause: impl Display) -> Error {
    Error::new(Reason::FileUnsupported, cause.to_string())
}

/// Says which file an error is about, unless it is about the run.
pub(crate) fn named(label: &str, error: Error) -> Error {
    if ends_the_run(&error) {
        return error;
    }
    Error { message: format!("The file `{label:.200}`: {}.", error.message.trim_end_matches('.')), ..error }
}

pub(crate) fn ends_the_run(error: &Error) -> bool {
    matches!(error.reason, Reason::Cancelled | Reason::TimeLimitReached | Reason::CostLimitReached)
}

fn too_many_bytes(limit: usize) -> Error {
    let cause = format!("with it, the run's files come to more than {limit} bytes (`[limits] run_file_bytes`)");
    Error::new(Reason::LimitExceeded, cause)
}
