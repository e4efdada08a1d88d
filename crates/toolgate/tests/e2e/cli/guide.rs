//! Runs the commands of docs/migrating-tools.md, and compares what they print with what the page shows.

use std::path::Path;

use tokio::process::Command;
use toolgate_testkit::{ADMIN_KEY, Answer, ToolServer};

use super::feed;
use crate::support::{BINARY, gateway};

#[tokio::test]
async fn the_migration_guide_does_what_it_says() {
    let guide = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/migrating-tools.md")).unwrap();
    let (gateway, production, staging) =
        (gateway().dev().start().await, ToolServer::start().await, ToolServer::start().await);
    production.on("/tools/stock", Answer::text("12 in production"));
    staging.on("/tools/stock", Answer::text("3 in staging"));
    let guide = guide
        .replace("https://app.example.com", &production.origin())
        .replace("https://staging.example.com", &staging.origin());
    assert!(!guide.contains("example.com"), "the guide names a host that this test does not stand in for");

    let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let (mut printed, mut compared) = (String::new(), 0);
    for (language, text) in guide.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
        if language == "sh" {
            let mut shell = Command::new("sh");
            shell.args(["-ec", &format!("exec 2>&1\n{text}")]).current_dir(gateway.dir()).env_clear();
            shell.env("PATH", &path).env("TOOLGATE_URL", gateway.origin()).env("TOOLGATE_ADMIN_KEY", ADMIN_KEY);
            printed = feed(&mut shell, "").await.exits(0).out;
            continue;
        }
        // The lines that are shown appear in that order. `…` stands for the rest of a line.
        let mut lines = printed.lines();
        for shown in text.lines() {
            let matches =
                |line: &str| shown.split_once('…').map_or(line == shown, |(start, _)| line.starts_with(start));
            assert!(lines.any(matches), "no {shown:?} in:\n{printed}");
        }
        compared += 1;
    }
    assert!(compared >= 4 && production.count() > 0 && staging.count() > 0);
}
