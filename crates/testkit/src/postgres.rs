//! A throwaway PostgreSQL server on loopback.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use tempfile::{NamedTempFile, TempDir};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// Runs the server until its own input closes, which also happens when the tests' process dies. Unless it was sent a
/// line first, it then removes the directory.
const SUPERVISOR: &str = r#""$@" & read -r keep; kill -QUIT $!; wait; [ -n "$keep" ] || rm -rf "$PWD""#;

pub struct Postgres {
    binaries: PathBuf,
    directory: TempDir,
    port: u16,
    supervisor: Option<Child>,
    databases: AtomicU32,
}

impl Postgres {
    /// In every URL, so that tests can look for it in messages and logs.
    pub const PASSWORD: &str = "throwaway-database-password";

    /// One server for the whole process, for tests that do not stop it. See [`Self::start`].
    pub fn shared() -> Option<&'static Self> {
        static SHARED: OnceLock<Option<Postgres>> = OnceLock::new();
        SHARED.get_or_init(Self::start).as_ref()
    }

    /// If the server's binaries are not installed, prints that tests are skipped and returns `None`.
    pub fn start() -> Option<Self> {
        // SCRAM is slow on purpose, and takes an unoptimised build a second for each connection on a busy machine.
        Self::start_with(&[], "md5", "")
    }

    /// A server that offers TLS with this certificate and key, in PEM.
    pub fn start_with_tls(certificate: &str, key: &str) -> Option<Self> {
        Self::start_with(&[("server.crt", certificate), ("server.key", key)], "scram-sha-256", "ssl = on")
    }

    fn start_with(files: &[(&str, &str)], authentication: &str, settings: &str) -> Option<Self> {
        let Some(binaries) = find_binaries() else {
            // Not `eprintln!`, whose output the test harness would hide.
            _ = std::io::Write::write_all(&mut std::io::stderr(), b"skipped: PostgreSQL's server is not installed\n");
            return None;
        };
        let directory = TempDir::with_prefix("toolgate-postgres-").expect("a temporary directory");
        hand_over(directory.path(), 0o700);
        let mut server = Self { binaries, directory, port: 0, supervisor: None, databases: AtomicU32::new(0) };
        server.write("password", Self::PASSWORD);
        let arguments =
            format!("-D data -U toolgate -A {authentication} --pwfile password -E UTF8 --no-locale --no-sync");
        run(server.as_owner(server.binaries.join("initdb")).args(arguments.split(' ')));
        files.iter().for_each(|(name, text)| server.write(&format!("data/{name}"), text));
        let usual = "listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\nfsync = off\nmax_connections = 300";
        server.write("data/postgresql.auto.conf", &format!("{usual}\n{settings}\n"));
        server.port = TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).expect("a free port").port();
        server.restart();
        Some(server)
    }

    /// Makes an empty database, and returns its URL.
    pub fn new_database(&self) -> String {
        let name = format!("test_{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.sql(&self.url("postgres"), &format!("CREATE DATABASE {name}"));
        self.url(&name)
    }

    /// Runs statements, and returns the rows as lines with `|` between the columns.
    pub fn sql(&self, url: &str, sql: &str) -> String {
        run(Command::new(self.binaries.join("psql")).args(["-XqAt", "-c", sql, url])).trim_end().to_owned()
    }

    /// Whether `psql` can connect with this URL.
    pub fn accepts(&self, url: &str) -> bool {
        let mut psql = Command::new(self.binaries.join("psql"));
        psql.args(["-Xc", "SELECT 1", url]).output().expect("psql starts").status.success()
    }

    /// Restarts with this certificate and key, in PEM, and with no newer protocol than this, such as `TLSv1.2`.
    pub fn restart_with_tls(&mut self, certificate: &str, key: &str, protocol: &str) {
        self.write("data/server.crt", certificate);
        self.write("data/server.key", key);
        self.write("data/postgresql.conf", &format!("ssl = on\nssl_max_protocol_version = '{protocol}'\n"));
        self.restart();
    }

    /// Copies one database into another, as an operator's backup and restore would.
    pub fn dump_and_restore(&self, from: &str, to: &str) {
        let dump = NamedTempFile::new().expect("a temporary file");
        run(Command::new(self.binaries.join("pg_dump")).args(["-Fc", "-d", from, "-f"]).arg(dump.path()));
        run(Command::new(self.binaries.join("pg_restore")).args(["--exit-on-error", "-d", to]).arg(dump.path()));
    }

    /// Stops the server without warning to its clients, as a crash would.
    pub fn stop(&mut self) {
        if let Some(mut supervisor) = self.supervisor.take() {
            _ = supervisor.stdin.take().map(|mut input| std::io::Write::write_all(&mut input, b"keep\n"));
            _ = supervisor.wait();
        }
    }

    /// Starts the server on the same port and data, and waits until it takes connections.
    pub fn restart(&mut self) {
        self.stop();
        let (log, port) = (self.directory.path().join("log"), self.port.to_string());
        let mut command = self.as_owner("/bin/sh");
        command.args(["-c", SUPERVISOR, "sh"]).arg(self.binaries.join("postgres")).args(["-D", "data", "-p", &port]);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(File::create(&log).expect("a log file"));
        self.supervisor = Some(command.spawn().expect("sh starts"));
        // The server's own log, not a connection, so that nothing is ever sent to another owner of the port.
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let said = fs::read_to_string(&log).unwrap_or_default();
            if said.contains("ready to accept connections") {
                return;
            }
            assert!(Instant::now() < deadline && !said.contains("is shut down"), "PostgreSQL did not start:\n{said}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    fn url(&self, database: &str) -> String {
        format!("postgres://toolgate:{}@127.0.0.1:{}/{database}", Self::PASSWORD, self.port)
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.directory.path().join(name);
        fs::write(&path, text).expect("the server's directory is writable");
        hand_over(&path, 0o600);
    }

    fn as_owner(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.directory.path()).env_clear().env("PATH", "/usr/bin:/bin");
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

/// On the path, or where Debian keeps them.
fn find_binaries() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let debian =
        fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|entry| entry.path().join("bin"));
    let has_all = |directory: &PathBuf| ["initdb", "postgres", "psql"].iter().all(|name| directory.join(name).exists());
    debian.chain(std::env::split_paths(&path)).find(has_all)
}

fn hand_over(path: &Path, mode: u32) {
    fs::set_permissions(path, PermissionsExt::from_mode(mode)).expect("the file's mode can be set");
    if rustix::process::geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).expect("root can give a file away");
    }
}

fn run(command: &mut Command) -> String {
    let output = command.output().expect("the program starts");
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
