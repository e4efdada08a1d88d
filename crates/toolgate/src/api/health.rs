//! For load balancers and orchestrators. Neither route needs a key.

use axum::extract::State;
use toolgate_wire::{Error, Reason};

use super::{DONE, Done};
use crate::web::{ApiResult, Shared};

pub async fn live() -> ApiResult<Done> {
    Ok(DONE)
}

pub async fn ready(State(app): State<Shared>) -> ApiResult<Done> {
    if app.store.is_ready() {
        Ok(DONE)
    } else {
        Err(Error::new(Reason::StoreUnavailable, "The store cannot take runs now.").into())
    }
}
