//! Tests that drive the real binary over HTTP, against fake providers and tool servers on loopback.
//!
//! They are one program, because each further one would have to be linked again.
#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod support;

mod cli;
mod compat;
mod console;
mod demo;
mod files;
mod formats;
mod generate;
mod hosting;
mod layout;
mod mcp;
mod operations;
mod replay;
mod startup;
mod tunnels;
mod waiting;
