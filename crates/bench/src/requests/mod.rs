//! What a request costs: CPU under load, and latency at one connection.
//!
//! ```text
//! load ─▶ Toolgate, a peer or nginx ─▶ canned upstream ─(only the first time)─▶ strict fake provider
//! ```

mod client;
mod http;
mod load;
mod peer;
mod prose;
mod stage;
mod tls;
mod upstream;
mod work;

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use toolgate_testkit::Host;

use self::client::Client;
use self::stage::{Stage, Subject};
use self::work::Kind;
use crate::table::{Table, median};
use crate::{Result, Rig};

#[derive(Clone, clap::Args)]
pub struct Options {
    /// The dialect that the load speaks
    #[arg(long, default_value = "openai-chat")]
    client: Client,
    /// The dialect that the upstream speaks
    #[arg(long, default_value = "anthropic", value_parser = provider())]
    provider: Host,
    /// Toolgate reaches the provider over TLS and HTTP/2, with ten streams a connection
    #[arg(long)]
    tls: bool,
    /// Toolgate keeps its log in PostgreSQL, whose server runs on the load's core
    #[arg(long)]
    postgres: bool,
    /// The key has a budget and a rate limit, neither of which it reaches
    #[arg(long)]
    limited_key: bool,
    /// Toolgate may use the load's core too
    #[arg(long)]
    two_cores: bool,
    /// Entries of the peers file to measure too. The first is what the ratios refer to
    #[arg(long, value_delimiter = ',', num_args = 0.., default_value = "nginx")]
    beside: Vec<String>,
    #[arg(long, value_name = "FILE", default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/peers.toml"))]
    peers: PathBuf,
    /// How many times each subject takes its turn
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=99))]
    runs: u32,
    /// How long a turn lasts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
    /// Decides every word of the requests and replies
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(clap::Args)]
pub struct CpuOptions {
    #[arg(default_values = ["small", "large", "burst", "paced", "flow"])]
    work: Vec<Kind>,
    #[arg(long, default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..=1024))]
    connections: u16,
    #[command(flatten)]
    shared: Options,
}

fn provider() -> impl TypedValueParser<Value = Host> {
    let named = |name: String| Host::DIALECTS.into_iter().find(|host| host.dialect().name() == name).ok_or("unknown");
    PossibleValuesParser::new(Host::DIALECTS.map(|host| host.dialect().name())).try_map(named)
}

impl Options {
    fn title(&self) -> String {
        format!("{} in, {} out", self.client.name(), self.provider.dialect().name())
    }

    fn table(&self, first: &str, last: &[&str]) -> Table {
        let ratio = self.beside.first().map(|name| format!("Toolgate ÷ {name}"));
        let subjects = self.beside.iter().map(String::as_str).chain(["Toolgate"]);
        Table::new([first].into_iter().chain(subjects).chain(ratio.as_deref()).chain(last.iter().copied()))
    }

    /// Each subject's median over turns taken in rotation, so that a drift in the machine's speed hits all alike.
    async fn medians(
        &self,
        subjects: &[Option<&Subject>],
        measure: impl AsyncFn(&Subject, Duration) -> Result<f64>,
    ) -> Result<Vec<f64>> {
        let mut samples = vec![Vec::new(); subjects.len()];
        for _ in 0..self.runs {
            for (subject, samples) in subjects.iter().zip(&mut samples) {
                let Some(subject) = subject else { continue };
                let sample = measure(subject, Duration::from_secs(self.seconds)).await;
                let sample = sample.map_err(|cause| format!("{}: {cause}", subject.name))?;
                eprintln!("  {}: {sample:.1} µs", subject.name);
                samples.push(sample);
            }
        }
        Ok(samples.into_iter().map(median).collect())
    }
}

/// Microseconds for each peer and then Toolgate, and the ratio of the last to the first.
fn cells(figures: &[f64]) -> impl Iterator<Item = String> {
    let cell = |figure: f64, text| if figure.is_finite() { text } else { "cannot".to_owned() };
    let ratio = if let [first, .., last] = figures { Some(last / first) } else { None };
    let times = figures.iter().map(move |&time| cell(time, format!("{time:.*} µs", usize::from(time < 100.0))));
    times.chain(ratio.map(|ratio| cell(ratio, format!("{ratio:.2}×"))))
}

async fn cpu_a_reply(subjects: &[Option<&Subject>], options: &Options, connections: u16) -> Result<Vec<f64>> {
    let measure = async |subject: &Subject, duration| {
        let process = subject.process.ok_or("it has no process")?;
        let before = process.cpu()?;
        let replies = load::run(subject, connections, duration).await?.len();
        eprint!("  {replies} replies");
        Ok((process.cpu()? - before).as_secs_f64() * 1e6 / replies as f64)
    };
    options.medians(subjects, measure).await
}

pub async fn cpu(rig: &Rig, CpuOptions { work, connections, shared }: CpuOptions) -> Result<()> {
    let mut table = shared.table(&format!("CPU a reply: {}", shared.title()), &["Toolgate's added memory"]);
    for kind in work {
        let stage = Stage::set(rig, &shared, kind, connections).await?;
        let figures = cpu_a_reply(&stage.subjects(), &shared, connections).await?;
        let memory = format!("{:.1} MiB", stage.added_memory()?);
        table.row([stage.title.clone()].into_iter().chain(cells(&figures)).chain([memory]));
    }
    println!("{table}");
    Ok(())
}

/// Toolgate alone. Each pair takes turns with the one that the options name, which is its measure.
pub async fn pairs(rig: &Rig, CpuOptions { work, connections, shared }: CpuOptions) -> Result<()> {
    let shared = Options { beside: Vec::new(), ..shared };
    for kind in work {
        let headline = Stage::set(rig, &shared, kind, connections).await?;
        let providers = Host::DIALECTS.map(|host| host.dialect().name());
        let mut table = Table::new([&*format!("{kind:?}")].into_iter().chain(providers));
        for &client in Client::value_variants() {
            let mut row = vec![client.name()];
            for provider in Host::DIALECTS {
                let options = Options { client, provider, ..shared.clone() };
                let stage = Stage::set(rig, &options, kind, connections).await?;
                let both =
                    cpu_a_reply(&[headline.subjects(), stage.subjects()].concat(), &options, connections).await?;
                row.push(format!("{:.2}×", both[1] / both[0]));
            }
            table.row(row);
        }
        println!("{table}");
    }
    Ok(())
}

pub async fn latency(rig: &Rig, options: Options) -> Result<()> {
    let stage = Stage::set(rig, &options, Kind::Small, 1).await?;
    let direct = stage.direct();
    let subjects = [vec![Some(&direct)], stage.subjects()].concat();
    let round_trip = async |subject: &Subject, duration| {
        Ok(median(load::run(subject, 1, duration).await?.iter().map(|time| time.as_secs_f64() * 1e6)))
    };
    let figures = options.medians(&subjects, round_trip).await?;
    let added: Vec<f64> = figures[1..].iter().map(|through| through - figures[0]).collect();

    let mut table = options.table(&format!("Added latency: {}", options.title()), &["Direct round trip"]);
    table.row([stage.title.clone()].into_iter().chain(cells(&added)).chain(cells(&figures[..1])));
    println!("{table}");
    Ok(())
}
