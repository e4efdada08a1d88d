//! The gateway's binary: config, routes and the command line. It wires the other crates together.

mod api;
mod app;
mod cli;
mod compat;
mod config;
mod mcp;
mod telemetry;
mod web;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
