//! What the end-to-end tests share.

pub const BINARY: &str = env!("CARGO_BIN_EXE_toolgate");

/// The binary, not yet started, with no provider.
pub fn gateway() -> toolgate_testkit::GatewayBuilder {
    toolgate_testkit::Gateway::builder(BINARY)
}
