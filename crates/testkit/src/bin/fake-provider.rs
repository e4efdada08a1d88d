//! Starts unscripted fake providers for tests in other languages.
//!
//! `fake-provider anthropic openai` prints `{"anthropic": BASE_URL, "openai": BASE_URL}` on one line, and serves until
//! its standard input closes.

use std::process::ExitCode;

use toolgate_testkit::{FakeProvider, Host};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let named = |name: String| Host::ALL.into_iter().find(|host| host.name() == name);
    let hosts: Option<Vec<Host>> = std::env::args().skip(1).map(named).collect();
    let Some(hosts) = hosts.filter(|hosts| !hosts.is_empty()) else {
        eprintln!("usage: fake-provider HOST...\nhosts: {}", Host::ALL.map(Host::name).join(" "));
        return ExitCode::from(2);
    };

    let mut fakes = Vec::new();
    for host in hosts {
        fakes.push(FakeProvider::start(host).await);
    }
    println!("{}", fakes.iter().map(|fake| (fake.host().name(), fake.base_url())).collect::<serde_json::Value>());

    let closed = tokio::task::spawn_blocking(|| std::io::copy(&mut std::io::stdin(), &mut std::io::sink()));
    closed.await.map_or(ExitCode::FAILURE, |_| ExitCode::SUCCESS)
}
