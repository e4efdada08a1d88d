//! `toolgate demo`.

use std::process::Command;

use crate::support::BINARY;

#[test]
fn the_demo_needs_no_key_and_shows_who_answered() {
    let output = Command::new(BINARY).args(["demo", "--exit"]).env_clear().output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let shown = String::from_utf8(output.stdout).unwrap();
    let (with_header, without) = shown.split_once("\n2. ").unwrap();
    for expected in ["/tools/search?shop=north&q=trail%20shoes", "[caller-supplied origin]", "Footwear", "Succeeded"] {
        assert!(with_header.contains(expected), "{expected} in {shown}");
    }
    let (without, tunnelled) = without.split_once("\n3. ").unwrap();
    assert!(tunnelled.contains("tunnel://demo/tools/search") && tunnelled.contains("Succeeded"), "{shown}");
    for expected in ["went to  nowhere", "callback_origin_missing", "Degraded", "/console/runs/run_"] {
        assert!(without.contains(expected), "{expected} in {shown}");
    }
}
