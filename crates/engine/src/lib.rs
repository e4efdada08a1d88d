//! The tool loop: tools, flows, runs, retries and limits.

pub mod credentials;
