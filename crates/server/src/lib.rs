//! The gateway's HTTP side: its routes, config and telemetry.

mod api;
pub mod app;
mod compat;
pub mod config;
mod mcp;
pub mod telemetry;
pub mod tunnels;
pub mod web;

/// An error that ends the program, with its message for the user.
pub type Fatal = Box<dyn std::error::Error + Send + Sync>;
