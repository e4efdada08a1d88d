//! Reads the config file, and tells each fault in it by its line.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use secrecy::SecretString;
use tempfile::TempDir;
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use toolgate_server::app::App;
use toolgate_server::config::{Config, variable};
use toolgate_store::{Options, Store};
use toolgate_wire::catalog::CatalogError;

use crate::{Fatal, text};

const USUAL_NAME: &str = "toolgate.toml";

/// What to do about the common mistakes, by words of the parser's message.
const ADVICE: [(&[&str], &str); 5] = [
    (&["field `api_key`"], "Keep the key in an environment variable, and name that with `api_key_env`"),
    (
        &[
            "field `listen`",
            "field `port`",
            "field `server`",
            "field `data_dir`",
            "field `database_url`",
            "field `dev`",
        ],
        "That is set by a flag: see `toolgate serve --help`",
    ),
    (
        &["invalid unquoted key", "an alias is"],
        "A name that holds `/` or `.` needs quotes, as in [models.\"lab/small\"]",
    ),
    (&["expected a sequence"], "Write a list in square brackets"),
    (&["key with no value", "invalid key-value pair"], "The file is TOML, with `name = value` under each `[table]`"),
];

#[derive(Args, Clone)]
pub struct ConfigFile {
    /// A TOML file of providers, models, aliases and limits
    #[arg(long = "config", env = "TOOLGATE_CONFIG", value_name = "FILE", value_parser = super::path)]
    pub path: Option<PathBuf>,
}

impl ConfigFile {
    /// The gateway that the file and the environment describe.
    pub async fn app(
        &self,
        data_dir: PathBuf,
        database_url: Option<SecretString>,
        dev: bool,
    ) -> Result<Arc<App>, Fatal> {
        let source = self.read()?;
        let config = source.parse()?;
        let secret_key = variable("TOOLGATE_SECRET_KEY").map(Into::into);
        let store = Store::open(Options { data_dir, database_url, secret_key, log: config.log.clone() }).await;
        store.map_err(Fatal::from).and_then(|store| App::new(config, store, dev)).map_err(|error| source.locate(error))
    }

    /// The gateway that the file now describes, to take over from `running`.
    pub fn reload(&self, running: &App) -> Result<Arc<App>, Fatal> {
        let source = self.read()?;
        running.reconfigured(source.parse()?).map_err(|error| source.locate(error))
    }

    fn read(&self) -> Result<Source, Fatal> {
        Ok(self.path.as_deref().map(Source::read).transpose()?.unwrap_or_default())
    }

    /// The same with state that is thrown away. It lasts as long as the directory is held.
    pub async fn scratch_app(&self, dev: bool) -> Result<(Arc<App>, TempDir), Fatal> {
        let data_dir = tempfile::tempdir()?;
        Ok((self.app(data_dir.path().into(), None, dev).await?, data_dir))
    }

    /// A file is read only when it is named, which is easy to forget.
    pub fn overlooked(&self) -> Option<String> {
        (self.path.is_none() && Path::new(USUAL_NAME).exists())
            .then(|| format!("{USUAL_NAME} is not read unless you pass --config {USUAL_NAME}"))
    }
}

#[derive(Default)]
struct Source {
    path: PathBuf,
    text: String,
}

impl Source {
    fn read(path: &Path) -> Result<Self, Fatal> {
        let bytes = std::fs::read(path).map_err(|cause| {
            format!("cannot read {}: {cause}. Check --config or TOOLGATE_CONFIG; no file is needed", path.display())
        })?;
        Ok(Self { path: path.into(), text: text::decode(path.display(), &bytes)? })
    }

    fn parse(&self) -> Result<Config, Fatal> {
        // The library's own report quotes the line, which may hold a key that was put there by mistake.
        let config = toml::from_str(&self.text)
            .map_err(|error| self.fault(error.span().map_or(0, |span| span.start), advise(error.message())))?;
        self.refuse_zero_limits()?;
        Ok(config)
    }

    /// Many programs take 0 for no limit. Here it would fail every request.
    fn refuse_zero_limits(&self) -> Result<(), Fatal> {
        let root = self.root();
        let limits = root.get("limits").and_then(|limits| limits.get_ref().as_table());
        for (key, value) in limits.into_iter().flatten() {
            let name = key.get_ref();
            let is_zero = value.get_ref().as_integer().is_some_and(|number| number.as_str() == "0");
            if is_zero && (name.ends_with("_timeout_ms") || name.contains("bytes") || name == "messages") {
                let problem = format!("`{name}` must be at least 1. To have no limit in practice, set a large number");
                return Err(self.fault(key.span().start, problem));
            }
        }
        Ok(())
    }

    /// Adds the line to an error that is about one of the file's settings.
    fn locate(&self, error: Fatal) -> Fatal {
        let (root, message) = (self.root(), error.to_string());
        // The first of the table's keys that the message quotes.
        let quoted = |table: &Spanned<DeValue<'_>>| {
            let mut words = message.split('`').skip(1).step_by(2).filter_map(|quote| quote.rsplit(' ').next());
            words.find_map(|word| table.get_ref().get(word)).map(|value| value.span().start)
        };
        let offset = match error.downcast_ref::<CatalogError>() {
            Some(CatalogError { table, name, .. }) => root
                .get(*table)
                .and_then(|entries| entries.get_ref().as_table()?.get_key_value(name.as_str()))
                .map(|(key, entry)| quoted(entry).unwrap_or(key.span().start)),
            None => ["files", "log", "tls"].into_iter().find_map(|table| quoted(root.get(table)?)),
        };
        offset.map_or(error, |offset| self.fault(offset, &message))
    }

    fn root(&self) -> DeTable<'_> {
        DeTable::parse_recoverable(&self.text).0.into_inner()
    }

    fn fault(&self, offset: usize, problem: impl Display) -> Fatal {
        text::fault(self.path.display(), &self.text, offset, problem)
    }
}

fn advise(message: &str) -> String {
    // Text in the wrong place may be a key too.
    let message = match message.strip_prefix("invalid type: string").and_then(|rest| rest.rsplit_once(", expected ")) {
        Some((_, "usize" | "u16" | "u32" | "u64")) => "expected a whole number, with no quotes or unit".to_owned(),
        Some((_, wanted)) if wanted.starts_with("struct") => "expected a table, not text".to_owned(),
        Some((_, wanted)) => format!("expected {wanted}, not text"),
        None => message.to_owned(),
    };
    match ADVICE.iter().find(|(marks, _)| marks.iter().any(|mark| message.contains(mark))) {
        Some((_, advice)) => format!("{message}. {advice}"),
        None => message,
    }
}
