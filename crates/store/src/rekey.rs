//! Changes the secret key: everything that it encrypts is encrypted again, in one transaction.

use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};

use crate::audit::{self, AuditAction, AuditEntry, AuditKind};
use crate::cipher::Cipher;
use crate::db::{self, Database};
use crate::directory::Directory;
use crate::registry::Registry;
use crate::store::blocking;
use crate::transfer::existing_database;
use crate::{OpenError, Options, Store, families, lease};

impl Store {
    /// No gateway may be running. A key that came from the data directory's file is replaced there, by `new_key` or else
    /// by a random one, and that file is returned.
    ///
    /// It is safe to repeat after a crash: a database that already has the new key is left as it is.
    pub async fn rekey(options: Options, new_key: Option<SecretString>) -> Result<Option<PathBuf>, OpenError> {
        blocking(move || rekey(options, new_key)).await
    }
}

fn rekey(options: Options, new_key: Option<SecretString>) -> Result<Option<PathBuf>, OpenError> {
    let parse = |key: &SecretString, variable: &str| {
        Cipher::from_hex(key.expose_secret()).ok_or_else(|| OpenError::MalformedKey(variable.into()))
    };
    let old = options.secret_key.as_ref().map(|key| parse(key, "TOOLGATE_SECRET_KEY")).transpose()?;
    let new = new_key.as_ref().map(|key| parse(key, "TOOLGATE_NEW_SECRET_KEY")).transpose()?;
    if let Some(url) = &options.database_url {
        let (old, new) = (old.ok_or(OpenError::KeyRequired)?, new.ok_or(OpenError::NewKeyRequired)?);
        return encrypt_again(&Database::postgres(url.expose_secret())?, old, &new).map(|()| None);
    }
    let database = Database::sqlite(existing_database(&options.data_dir)?);
    let directory = Directory::lock(&options.data_dir)?;
    match old {
        Some(old) => encrypt_again(&database, old, &new.ok_or(OpenError::NewKeyRequired)?).map(|()| None),
        None => {
            let old = directory.cipher(false)?;
            if new.is_some_and(|new| new.sign(&[]) == old.sign(&[])) {
                return Err(OpenError::SameKey);
            }
            // The new key is on disk before anything depends on it.
            let new = directory.next_cipher(new_key.as_ref())?;
            encrypt_again(&database, old, &new)?;
            directory.adopt_next_key().map(Some)
        }
    }
}

fn encrypt_again(database: &Database, old: Cipher, new: &Cipher) -> Result<(), OpenError> {
    db::migrate(database)?;
    database.write(|db| {
        Registry::lock(db)?;
        if database.is_shared() && lease::is_any_alive(db)? {
            return Err(OpenError::GatewayRunning);
        }
        match (Registry::fits(db, &old)?, Registry::fits(db, new)?) {
            (None, _) => Err(OpenError::Unused),
            (Some(true), Some(true)) => Err(OpenError::SameKey),
            (_, Some(true)) => Ok(()),
            (Some(false), _) => Err(OpenError::WrongKey),
            (Some(true), _) => {
                families::encrypt_answers_again(db, &old, new)?;
                Registry::encrypt_again(db, old, new)?;
                let entry = AuditEntry::new(None, AuditAction::Rotate, AuditKind::SecretKey, "TOOLGATE_SECRET_KEY");
                Ok(audit::add(db, &[entry])?)
            }
        }
    })?;
    // A power cut must not undo the commit once the old key is gone. Closing writes SQLite's log through to the disk.
    database.close();
    Ok(())
}
