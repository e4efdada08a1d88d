//! The shape of the code: which crate may use which, who may dial, and how long a file may be.

use std::fs;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

/// Each crate, with all of ours that it may use. A crate comes after those.
const OURS: [(&str, &[&str]); 14] = [
    ("wire", &[]),
    ("egress", &[]),
    ("files", &[]),
    ("model", &["wire", "egress"]),
    ("providers", &["wire", "egress", "model"]),
    ("tools", &["wire", "egress", "files", "model"]),
    ("engine", &["wire", "egress", "files", "model", "providers", "tools"]),
    ("store", &["wire", "model"]),
    ("console", &["wire", "egress", "model", "store"]),
    ("server", &["wire", "egress", "files", "model", "providers", "tools", "engine", "store", "console"]),
    ("cli", &["wire", "egress", "files", "model", "engine", "store", "server"]),
    ("toolgate", &["cli"]),
    ("testkit", &[]),
    ("bench", &["files", "model", "store", "testkit"]),
];
const NOT_SHIPPED: [&str; 2] = ["testkit", "bench"];

/// Libraries that make up a job, with the shipped crates whose job that is.
const JOBS: [(&[&str], &[&str]); 7] = [
    (&["tokio", "tokio-util"], &["egress", "providers", "tools", "engine", "store", "server", "cli"]),
    (&["jiff", "rand"], &["egress", "model", "providers", "tools", "engine", "store", "console", "server", "cli"]),
    (&["http"], &["egress", "model", "providers", "tools", "engine", "console", "server", "cli"]),
    (&["hyper", "hyper-util", "h2", "socket2"], &["egress", "server"]),
    (&["tokio-rustls"], &["egress", "server"]),
    (&["axum"], &["console", "server", "cli"]),
    (&["rusqlite", "tokio-postgres"], &["store"]),
];

/// Every library's ways to open a connection, send a datagram or ask a resolver have one of these names.
const DIALLING: [&str; 7] =
    ["connect", "connect_timeout", "connect_addr", "send_to", "sendto", "lookup_host", "to_socket_addrs"];
/// Outside `egress`, the store reaches its own database, and the server looks up the address that it listens on.
const MAY_ALSO: [(&str, &str); 2] = [("store/src/db", "connect"), ("cli/src", "lookup_host")];
/// With one of these a crate could dial without naming any of the above.
const CLIENTS: [&str; 8] = ["reqwest", "ureq", "tonic", "curl", "isahc", "attohttpc", "minreq", "tungstenite"];

fn crates() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(crates().join(path)).unwrap()
}

/// Relative to `crates`.
fn entries(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(crates().join(directory)).unwrap().map(|entry| directory.join(entry.unwrap().file_name())).collect()
}

fn rust_files(directory: &Path) -> Vec<PathBuf> {
    let within = |path: PathBuf| if crates().join(&path).is_dir() { rust_files(&path) } else { vec![path] };
    entries(directory).into_iter().flat_map(within).filter(|path| path.extension() == Some("rs".as_ref())).collect()
}

/// The packages that a crate is built with, on any platform and under any name.
fn dependencies(name: &str) -> Vec<String> {
    let [manifest, root] = [name, ".."].map(|folder| read(format!("{folder}/Cargo.toml")).parse::<Table>().unwrap());
    let platforms = manifest.get("target").into_iter().flat_map(|all| all.as_table().unwrap().values());
    let sections = platforms.filter_map(Value::as_table).chain([&manifest]);
    let lists = sections.flat_map(|section| ["dependencies", "build-dependencies"].map(|list| section.get(list)));
    let package = |(key, own): (&String, &Value)| {
        let renamed = own.get("package").or_else(|| root["workspace"]["dependencies"].get(key)?.get("package"));
        renamed.and_then(Value::as_str).unwrap_or(key).to_owned()
    };
    lists.flatten().flat_map(|list| list.as_table().unwrap()).map(package).collect()
}

/// What a source calls or imports of [`DIALLING`].
fn dialling(source: &str) -> Vec<&'static str> {
    let imports = source.split("use ").skip(1).filter_map(|rest| rest.split_once(';')).map(|(paths, _)| paths);
    let imports = imports.filter(|paths| paths.contains("net::"));
    let imported: Vec<_> = imports.flat_map(|paths| paths.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
    let is_called = |name: &str| source.contains(&format!(".{name}(")) || source.contains(&format!("::{name}("));
    DIALLING.into_iter().filter(|name| is_called(name) || imported.contains(name)).collect()
}

#[test]
fn dependencies_run_one_way() {
    for folder in entries(Path::new("")) {
        assert!(OURS.iter().any(|(name, _)| folder == Path::new(name)), "{} has no place here", folder.display());
    }
    for (index, (name, ours)) in OURS.into_iter().enumerate() {
        assert!(ours.iter().all(|own| OURS[..index].iter().any(|(earlier, _)| earlier == own)));
        for dependency in dependencies(name) {
            let job = JOBS.iter().find(|(libraries, _)| libraries.contains(&&*dependency));
            let allowed = match dependency.strip_prefix("toolgate") {
                Some(own) => ours.contains(&own.trim_start_matches('-')),
                None => NOT_SHIPPED.contains(&name) || job.is_none_or(|(_, crates)| crates.contains(&name)),
            };
            assert!(allowed, "{name} may not depend on {dependency}");
        }
    }
}

#[test]
fn only_egress_dials() {
    let lock = read("../Cargo.lock");
    assert_eq!(CLIENTS.iter().find(|client| lock.contains(&format!("name = \"{client}\""))), None);
    let is_test = |path: &PathBuf| path.iter().any(|part| part == "tests" || part == "tests.rs");
    for (name, _) in OURS.into_iter().filter(|(name, _)| *name != "egress" && !NOT_SHIPPED.contains(name)) {
        for path in rust_files(&Path::new(name).join("src")).into_iter().filter(|path| !is_test(path)) {
            let source = read(&path);
            let is_excused = |call: &&str| MAY_ALSO.iter().any(|(place, may)| path.starts_with(place) && may == call);
            let calls: Vec<_> = dialling(&source).into_iter().filter(|call| !is_excused(call)).collect();
            assert!(calls.is_empty() && !source.contains("client::legacy"), "{} dials: {calls:?}", path.display());
        }
    }
}

#[test]
fn dialling_is_seen_however_it_is_written() {
    for source in ["Stream::connect(to)", "socket\n.connect(to)", "use rustix::net::{bind, connect as open};"] {
        assert_eq!(dialling(source), ["connect"]);
    }
    assert!(dialling("use self::connection::Connection; limits.connect_timeout_ms; // cannot connect").is_empty());
}

#[test]
fn no_file_is_longer_than_600_lines() {
    for path in rust_files(Path::new("")) {
        assert!(read(&path).lines().count() <= 600, "{} does more than one job", path.display());
    }
}
