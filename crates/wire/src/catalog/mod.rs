//! Providers and models, as data.

mod model;
mod quirks;

pub use model::{Auth, Capabilities, Limits, LongContext, Model, Price, Provider, Tier};
pub use quirks::*;
