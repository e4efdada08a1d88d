//! Running in production: spending, telemetry, and the trials whose figures are in `docs/reliability.md`.

mod canaries;
mod clouds;
mod crashes;
mod failover;
mod fairness;
mod ledger;
mod limits;
mod memory;
mod outages;
mod people;
mod proxy;
mod reloading;
pub mod site;
mod spending;
mod telemetry;
pub mod trial;
