//! The shape of the code: which crate may use which, who may dial, and how long a file may be.

use std::fs;
use std::path::{Path, PathBuf};

/// Each crate of the product, with ours that it may use and libraries that it may not.
const CRATES: [(&str, &[&str], &[&str]); 6] = [
    ("wire", &[], &["tokio", "hyper", "http", "jiff", "rand"]),
    ("egress", &[], &["axum"]),
    ("files", &[], &["tokio", "hyper", "http"]),
    ("engine", &["wire", "egress", "files"], &["axum", "hyper", "rusqlite", "tokio-postgres"]),
    ("store", &["wire", "engine"], &["axum", "hyper", "http"]),
    ("console", &["wire", "egress", "engine", "store"], &["rusqlite", "tokio-postgres"]),
];

fn crates() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn rust_files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

fn dependencies(name: &str) -> Vec<String> {
    let manifest: toml::Table = fs::read_to_string(crates().join(name).join("Cargo.toml")).unwrap().parse().unwrap();
    manifest["dependencies"].as_table().unwrap().keys().cloned().collect()
}

#[test]
fn dependencies_run_one_way() {
    for (name, ours, barred) in CRATES.into_iter().chain([("testkit", &[][..], &[][..])]) {
        for dependency in dependencies(name) {
            let allowed =
                dependency.strip_prefix("toolgate-").map_or(!barred.contains(&&*dependency), |own| ours.contains(&own));
            assert!(allowed, "{name} may not depend on {dependency}");
        }
    }
}

/// The store reaches its own database through its driver. Everything else that leaves the process goes through `egress`.
#[test]
fn only_egress_dials() {
    let lock = fs::read_to_string(crates().join("../Cargo.lock")).unwrap();
    assert!(["reqwest", "ureq", "tonic", "curl"].iter().all(|client| !lock.contains(&format!("name = \"{client}\""))));
    for name in CRATES.map(|(name, ..)| name).into_iter().chain(["toolgate"]).filter(|name| *name != "egress") {
        let is_test = |path: &PathBuf| path.iter().any(|part| part == "tests" || part == "tests.rs");
        for path in rust_files(&crates().join(name).join("src")).into_iter().filter(|path| !is_test(path)) {
            let source = fs::read_to_string(&path).unwrap();
            let dials = ["TcpStream::connect", "UdpSocket", "hyper::client", "client::legacy"]
                .iter()
                .any(|mark| source.contains(mark));
            assert!(!dials, "{} opens a connection", path.display());
        }
    }
}

#[test]
fn no_file_is_longer_than_600_lines() {
    for path in rust_files(crates()) {
        assert!(fs::read_to_string(&path).unwrap().lines().count() <= 600, "{} does more than one job", path.display());
    }
}
