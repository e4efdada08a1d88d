//! OpenTelemetry traces: a run's record becomes `spans`, which the `exporter` sends as `otlp`.

mod exporter;
mod otlp;
mod settings;
mod spans;

pub use exporter::Exporter;
pub use settings::Settings;
