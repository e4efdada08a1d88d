//! For load balancers and orchestrators. Neither route needs a key.

use axum::extract::State;
use toolgate_model::Journal;
use toolgate_wire::Error;

use super::{DONE, Done};
use crate::web::{ApiResult, Shared};

pub async fn live() -> ApiResult<Done> {
    Ok(DONE)
}

pub async fn ready(State(app): State<Shared>) -> ApiResult<Done> {
    // The cause can name the database's host, so it is for the log and for callers with a key.
    let vague = |refusal| Error { message: "The store cannot take runs now.".into(), ..refusal };
    app.store.admit().map_err(vague)?;
    app.in_flight
        .check_ready()
        .map_err(|refusal| Error { message: "`[limits] bytes_in_flight` is used up.".into(), ..refusal })?;
    Ok(DONE)
}
