//! The data directory of an SQLite installation, which only its owner may read and only one process may use.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::OpenError;
use crate::cipher::Cipher;

pub(crate) const DATABASE_FILE: &str = "toolgate.db";
const KEY_FILE: &str = "secret.key";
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
        let path = self.path.join(KEY_FILE);
        let key = match fs::read_to_string(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
            Err(_) if may_generate => self.generate_key(&path),
            Err(_) => return Err(OpenError::KeyMissing(path)),
            key => key,
        };
        let key = key.map_err(OpenError::at(&path))?;
        Cipher::from_hex(&key).ok_or_else(|| OpenError::MalformedKey(path.display().to_string()))
    }

    /// The key is whole and on disk before anything is encrypted with it.
    fn generate_key(&self, path: &Path) -> io::Result<String> {
        let key = hex::encode(rand::random::<[u8; 32]>());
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

fn private_file(path: &Path) -> Result<File, OpenError> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(false).open(path).map_err(OpenError::at(path))
}
