//! The state of a part that a provider signed or sealed. An opaque part's state is the whole part instead.

use serde::Deserialize;

use crate::json::{Json, Text};

#[derive(Default, Deserialize)]
pub(super) struct BlockState {
    pub signature: Option<Text>,
    pub redacted: Option<Text>,
    pub citations: Option<Json>,
}

impl BlockState {
    pub fn of(state: Option<&Json>) -> Self {
        state.and_then(|state| state.parse().ok()).unwrap_or_default()
    }

    pub fn signed(signature: &Text) -> Json {
        Json::object(|state| _ = state.field("signature", signature))
    }
}
