//! Running in production: spending, telemetry, and the trials whose figures are in `docs/reliability.md`.

mod site;
mod spending;
