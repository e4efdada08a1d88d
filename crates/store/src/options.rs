//! What a store is opened with, and why it may not open.

use std::io;
use std::path::{Path, PathBuf};

use secrecy::SecretString;
use serde::Deserialize;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Holds the SQLite database. Not used with PostgreSQL.
    pub data_dir: PathBuf,
    pub database_url: Option<SecretString>,
    /// `TOOLGATE_SECRET_KEY`: 32 bytes in hex.
    pub secret_key: Option<SecretString>,
    pub log: LogSettings,
}

/// The config's `[log]` table.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogSettings {
    pub retention_days: u32,
    /// A customer who has started no run for this long is removed from the usage sums.
    pub customer_retention_days: u32,
    /// Past this size of all records together, the oldest runs are deleted.
    pub max_bytes: u64,
    /// Whether records keep what was said: messages, arguments, results and query strings.
    pub record_content: bool,
    /// While this much waits to be written, new runs are refused.
    pub queue_bytes: usize,
}

impl Default for LogSettings {
    fn default() -> Self {
        Self {
            retention_days: 30,
            customer_retention_days: 400,
            max_bytes: 10 << 30,
            record_content: true,
            queue_bytes: 64 << 20,
        }
    }
}

impl LogSettings {
    /// Many programs take 0 to mean "no limit". Here it would empty the log.
    pub(crate) fn check(&self) -> Result<(), OpenError> {
        match self {
            Self { retention_days: 0, .. } => Err(OpenError::ZeroSetting("retention_days")),
            Self { customer_retention_days: 0, .. } => Err(OpenError::ZeroSetting("customer_retention_days")),
            Self { max_bytes: 0, .. } => Err(OpenError::ZeroSetting("max_bytes")),
            Self { queue_bytes: 0, .. } => Err(OpenError::ZeroSetting("queue_bytes")),
            _ => Ok(()),
        }
    }
}

/// No message quotes a key or a database URL.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot use {}: {cause}. Check the path, and that this user may write there", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error(
        "another Toolgate process is using {}. Stop it or choose another data directory; \
         several gateways can share only a PostgreSQL database",
        .0.display()
    )]
    InUse(PathBuf),
    #[error("`{0}` in [log] must be at least 1. To have no limit in practice, set a large number")]
    ZeroSetting(&'static str),
    #[error("the database URL is not valid: {0}")]
    InvalidUrl(String),
    #[error("{0} must be 32 bytes in hex (64 digits). `openssl rand -hex 32` makes such a key")]
    MalformedKey(String),
    #[error("PostgreSQL needs TOOLGATE_SECRET_KEY, the same on every gateway. `openssl rand -hex 32` makes one")]
    KeyRequired,
    #[error("the database was made with a secret key, but TOOLGATE_SECRET_KEY is not set and {} is missing", .0.display())]
    KeyMissing(PathBuf),
    #[error(
        "the secret key is not the one that this database was made with. \
         Set TOOLGATE_SECRET_KEY to that one, or if `toolgate rekey` was cut short, run it again"
    )]
    WrongKey,
    #[error("set TOOLGATE_NEW_SECRET_KEY to the new key. `openssl rand -hex 32` makes one")]
    NewKeyRequired,
    #[error("the new secret key is the one that the database already has")]
    SameKey,
    #[error("no gateway has used this database, so it has no secret key to change")]
    Unused,
    #[error("a gateway is using this database. Stop them all first; one that died counts for another 20 seconds")]
    GatewayRunning,
    #[error(
        "the database has format version {found}, and this Toolgate knows versions up to {known}. \
         Run a newer Toolgate, or restore a backup from before the upgrade"
    )]
    Newer { found: i64, known: i64 },
    #[error("the target database already holds Toolgate's data. Copy into an empty one")]
    NotEmpty,
    #[error(transparent)]
    Database(#[from] toolgate_wire::Error),
}

impl OpenError {
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause }
    }
}
