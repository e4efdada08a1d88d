//! The data directory of an SQLite installation, which only its owner may read and only one process may use.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use tempfile::NamedTempFile;

use crate::OpenError;
use crate::cipher::Cipher;

pub(crate) const DATABASE_FILE: &str = "toolgate.db";
const KEY_FILE: &str = "secret.key";
/// Holds the new key while `toolgate rekey` is at work.
const NEXT_KEY_FILE: &str = "secret.key.next";
const LOCK_FILE: &str = "toolgate.lock";

pub(crate) struct Directory {
    path: PathBuf,
    /// The system releases it when the process ends, however it ends.
    lock: File,
}

impl Directory {
    pub fn lock(path: &Path) -> Result<Self, OpenError> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(path).map_err(OpenError::at(path))?;
        let lock = private_file(&path.join(LOCK_FILE))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), lock }),
            Err(TryLockError::WouldBlock) => Err(OpenError::InUse(path.to_owned())),
            Err(TryLockError::Error(cause)) => Err(OpenError::at(path)(cause)),
        }
    }

    /// Made here so that it is private. SQLite gives its other files the same mode.
    pub fn database(&self) -> Result<PathBuf, OpenError> {
        let path = self.path.join(DATABASE_FILE);
        private_file(&path).map(|_| path)
    }

    /// The key in the key file. Only a new database may get a new key.
    pub fn cipher(&self, may_generate: bool) -> Result<Cipher, OpenError> {
        self.read_or_write_key(KEY_FILE, may_generate.then(random_key))
    }

    /// The key to change to. One that an unfinished change left behind wins, since the database may already need it.
    pub fn next_cipher(&self, wanted: Option<&SecretString>) -> Result<Cipher, OpenError> {
        let key = wanted.map_or_else(random_key, |key| key.expose_secret().to_owned());
        self.read_or_write_key(NEXT_KEY_FILE, Some(key))
    }

    /// Returns the key file.
    pub fn adopt_next_key(&self) -> Result<PathBuf, OpenError> {
        let path = self.path.join(KEY_FILE);
        let renamed =
            fs::rename(self.path.join(NEXT_KEY_FILE), &path).and_then(|()| File::open(&self.path)?.sync_all());
        renamed.map_err(OpenError::at(&path)).map(|()| path)
    }

    fn read_or_write_key(&self, file: &str, if_missing: Option<String>) -> Result<Cipher, OpenError> {
        let path = self.path.join(file);
        let key = match fs::read_to_string(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
            Err(_) => self.write_key(&path, if_missing.ok_or_else(|| OpenError::KeyMissing(path.clone()))?),
            key => key,
        };
        let key = key.map_err(OpenError::at(&path))?;
        Cipher::from_hex(&key).ok_or_else(|| OpenError::MalformedKey(path.display().to_string()))
    }

    /// The key is whole and on disk before anything is encrypted with it.
    fn write_key(&self, path: &Path, key: String) -> io::Result<String> {
        let mut file = NamedTempFile::new_in(&self.path)?;
        writeln!(file, "{key}")?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path)?;
        #[cfg(unix)]
        File::open(&self.path)?.sync_all()?;
        Ok(key)
    }
}

impl Drop for Directory {
    /// A child process shares the lock between its fork and its exec, so closing the file may not be enough.
    fn drop(&mut self) {
        _ = self.lock.unlock();
    }
}

fn random_key() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

fn private_file(path: &Path) -> Result<File, OpenError> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(false).open(path).map_err(OpenError::at(path))
}
