//! How large a trial is, and the gateway's process as Linux sees it.

use std::process::Command;

use toolgate_testkit::Gateway;

/// Trials are small unless `TOOLGATE_TRIALS=full`.
pub fn is_full() -> bool {
    std::env::var("TOOLGATE_TRIALS").is_ok_and(|size| size == "full")
}

pub fn size<T>(small: T, full: T) -> T {
    if is_full() { full } else { small }
}

/// `VmRSS` is its resident memory now, and `VmHWM` the most so far.
pub fn mebibytes(node: &Gateway, measure: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", node.pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with(measure)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
}

/// Sets a soft limit of a running process.
pub fn set_limit(pid: u32, resource: &str, limit: impl std::fmt::Display) {
    run(Command::new("prlimit").args([format!("--pid={pid}"), format!("--{resource}={limit}:")]));
}

pub fn run(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

/// The value of a metric that has no labels.
pub async fn reading(node: &Gateway, name: &str) -> usize {
    let text = node.get("/metrics").await.text;
    text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap()
}
