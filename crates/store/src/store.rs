//! The store's handle: opening, closing, and the way from asynchronous callers to the database.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tokio::sync::{Notify, Semaphore};
use toolgate_model::transcript::HashSecret;
use toolgate_model::{Budgets, Journal, Key, Offset, RateLimits, Reservation, Run};
use toolgate_wire::{Error, Reason};

use crate::budgets::Pools;
use crate::cipher::Cipher;
use crate::db::{self, Database, Db, RETRY_AFTER, unavailable};
use crate::directory::Directory;
use crate::expiry_clock::ExpiryClock;
use crate::families::{Tokens, Watchers};
use crate::health::Health;
use crate::log::{self, Entry, Queue, Write};
use crate::peers::Peers;
use crate::rates::Windows;
use crate::registry::{self, Registry};
use crate::{LogSettings, OpenError, Options, lease, sweep};

/// With the background threads' four, this bounds a node's connections.
const CALLERS_AT_ONCE: usize = 8;
const MAX_WAIT_FOR_A_TURN: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Store(Arc<Handle>);

struct Handle {
    shared: Arc<Shared>,
    turns: Arc<Semaphore>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

/// What the background threads share with the callers.
pub(crate) struct Shared {
    pub database: Database,
    pub registry: Registry,
    pub queue: Queue,
    /// Notified when a family may have become due.
    pub due: Notify,
    pub watchers: Watchers,
    pub tokens: Tokens,
    pub peers: Peers,
    pub health: Health,
    pub expiry_clock: ExpiryClock,
    pub windows: Windows,
    pub pools: Pools,
    pub settings: LogSettings,
    hash_secret: Arc<HashSecret>,
    /// This process, among all that have used the database.
    pub node: i64,
    directory: Mutex<Option<Directory>>,
}

impl Store {
    pub async fn open(options: Options) -> Result<Self, OpenError> {
        blocking(move || Self::start(options)).await
    }

    fn start(options: Options) -> Result<Self, OpenError> {
        let for_lease = options.database_url.as_ref().map(|url| Database::postgres(url.expose_secret())).transpose()?;
        let shared = Shared::open(options)?;
        match &for_lease {
            Some(own) => {
                own.write(|db| lease::renew(db, &shared, shared.registry.snapshot().revision))?;
                // A change made before this node had a lease did not wait for it.
                shared.database.read(|db| shared.registry.refresh(db))?;
            }
            None => shared.database.write(|db| lease::take_over(db, shared.node))?,
        }

        let turns = Arc::new(Semaphore::new(CALLERS_AT_ONCE));
        let handle = Handle { shared: Arc::new(shared), turns, threads: Mutex::default() };
        if let Some(own) = for_lease {
            handle.spawn("store-lease", move |shared| lease::hold_until_closed(shared, &own))?;
            handle.spawn("store-follower", registry::follow_until_closed)?;
        }
        while sweep::clear_up_after_dead_nodes(&handle.shared)? {}
        handle.spawn("store-writer", log::write_until_closed)?;
        handle.spawn("store-sweeper", sweep::sweep_until_closed)?;
        Ok(Self(Arc::new(handle)))
    }

    /// Waits for the queued writes, then lets go of the database.
    pub async fn close(&self) {
        let handle = self.0.clone();
        let closed = blocking(move || {
            handle.stop();
            handle.threads.lock().drain(..).for_each(|thread| _ = thread.join());
            let left = lease::give_up(&handle.shared);
            handle.shared.database.close();
            handle.shared.directory.lock().take();
            left
        });
        if let Err(error) = closed.await {
            tracing::debug!(%error, "the node's lease is left to expire");
        }
    }

    /// Whether a new run would be admitted.
    pub fn is_ready(&self) -> bool {
        self.admit().is_ok()
    }

    /// The size of the records that wait to be written.
    pub fn queued_bytes(&self) -> usize {
        self.shared().queue.bytes()
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.0.shared
    }

    pub(crate) fn queue(&self, write: Result<Write, Error>) -> BoxFuture<'static, Result<(), Error>> {
        let written = write.and_then(|write| self.shared().queue.push(write));
        Box::pin(async move { written?.await.unwrap_or_else(|_| Err(db::closed())) })
    }

    /// Runs `work` on a blocking thread. Once it has begun, it finishes even if the caller leaves.
    pub(crate) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shared) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let Ok(turn) = tokio::time::timeout(MAX_WAIT_FOR_A_TURN, self.0.turns.clone().acquire_owned()).await else {
            let message = "The gateway's database is too busy. Try again shortly.";
            return Err(Error::new(Reason::Overloaded, message).retry_after(RETRY_AFTER));
        };
        let shared = self.0.shared.clone();
        blocking(move || {
            let _turn = turn;
            work(&shared)
        })
        .await
    }

    pub(crate) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Db) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.with(|shared| shared.database.read(work)).await
    }

    pub(crate) async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Db) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.with(|shared| shared.database.write(work)).await
    }
}

impl Journal for Store {
    fn admit(&self) -> Result<(), Error> {
        self.shared().health.check()?;
        self.shared().queue.admit()
    }

    fn save(&self, run: &Run) -> BoxFuture<'static, Result<(), Error>> {
        self.queue(Entry::new(run, self.shared().settings.record_content).map(record_only))
    }

    fn save_progress(&self, run: &Run, offset: &mut Offset) -> BoxFuture<'static, Result<(), Error>> {
        self.queue(Entry::of_progress(run, offset, self.shared().settings.record_content).map(record_only))
    }

    fn transcript_secret(&self) -> Option<Arc<HashSecret>> {
        self.shared().settings.record_content.then(|| self.shared().hash_secret.clone())
    }
}

fn record_only(entry: Entry) -> Write {
    Write { entry: Some(entry), checkpoint: None }
}

impl RateLimits for Store {
    fn count_start<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(self.count_against_rate(key))
    }
}

impl Budgets for Store {
    fn is_budgeted(&self, key: &Key, customer_id: Option<&str>) -> bool {
        self.has_budget(key, customer_id)
    }

    fn reserve<'a>(&'a self, key: &'a Key, run: &'a Run, most_usd: f64) -> BoxFuture<'a, Result<Reservation, Error>> {
        Box::pin(self.hold(key, run, most_usd))
    }

    fn release<'a>(&'a self, key: &'a Key, run: &'a Run) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(self.let_go(key, run))
    }
}

impl Handle {
    fn spawn(&self, name: &str, job: impl FnOnce(&Shared) + Send + 'static) -> Result<(), Error> {
        let shared = self.shared.clone();
        let thread = thread::Builder::new().name(name.into()).spawn(move || job(&shared)).map_err(unavailable)?;
        self.threads.lock().push(thread);
        Ok(())
    }

    fn stop(&self) {
        self.shared.queue.close();
        self.shared.health.stop();
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Shared {
    fn open(Options { data_dir, database_url, secret_key, log: settings }: Options) -> Result<Self, OpenError> {
        settings.check()?;
        let malformed = || OpenError::MalformedKey("TOOLGATE_SECRET_KEY".into());
        let given = secret_key.map(|key| Cipher::from_hex(key.expose_secret()).ok_or_else(malformed)).transpose()?;
        let (database, directory, cipher) = match database_url {
            Some(url) => {
                let (database, cipher) =
                    (Database::postgres(url.expose_secret())?, given.ok_or(OpenError::KeyRequired)?);
                db::migrate(&database)?;
                (database, None, cipher)
            }
            None => {
                let directory = Directory::lock(&data_dir)?;
                let database = Database::sqlite(directory.database()?);
                db::migrate(&database)?;
                let is_new = database.write(Registry::is_new)?;
                let cipher = given.map_or_else(|| directory.cipher(is_new), Ok)?;
                (database, Some(directory), cipher)
            }
        };
        Ok(Self {
            registry: Registry::load(&database, cipher)?,
            hash_secret: database.write(crate::transcripts::hash_secret)?,
            expiry_clock: database.read(ExpiryClock::start)?,
            database,
            queue: Queue::new(settings.queue_bytes),
            due: Notify::new(),
            watchers: Watchers::default(),
            tokens: Tokens::default(),
            peers: Peers::new(),
            health: Health::default(),
            windows: Windows::default(),
            pools: Pools::default(),
            settings,
            node: rand::random(),
            directory: Mutex::new(directory),
        })
    }
}

pub(crate) async fn blocking<T: Send + 'static, E: From<Error> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, E> {
    tokio::task::spawn_blocking(work).await.map_err(|_| unavailable("the work was cut short"))?
}
