//! Variables and files, as people really write them.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::CredentialError;

/// The variables as they were when the provider was set up. A blank one counts as unset.
#[derive(Clone)]
pub(super) struct Environment(Arc<HashMap<String, String>>);

impl Environment {
    /// Every variable of this process, with the value that `env` gives it.
    pub fn capture(env: &dyn Fn(&str) -> Option<String>) -> Self {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        names.filter_map(|name| env(&name).map(|value| (name, value))).collect()
    }

    pub fn or_default(mut self, name: &str, value: &str) -> Self {
        Arc::make_mut(&mut self.0).entry(name.to_owned()).or_insert_with(|| value.to_owned());
        self
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn is(&self, name: &str, value: &str) -> bool {
        self.get(name).is_some_and(|set| set.eq_ignore_ascii_case(value))
    }

    /// A source that is half configured is an error. Skipping it would sign in as somebody else.
    pub fn require_with(&self, trigger: &str, needed: &[&str]) -> Result<(), CredentialError> {
        match needed.iter().find(|name| self.get(trigger).is_some() && self.get(name).is_none()) {
            Some(name) => {
                Err(CredentialError::Invalid(format!("{trigger} is set without {name}; set both or neither")))
            }
            None => Ok(()),
        }
    }

    /// Expands the `~` that an env file or a service unit leaves as it is.
    pub fn expand(&self, path: &str) -> PathBuf {
        path.strip_prefix("~/").and_then(|rest| self.in_home(rest)).unwrap_or_else(|| path.into())
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(|path| self.expand(path))
    }

    pub fn in_home(&self, path: &str) -> Option<PathBuf> {
        self.get("HOME").map(|home| Path::new(home).join(path))
    }
}

impl<N: Into<String>, V: AsRef<str>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(variables: I) -> Self {
        let tidied = variables.into_iter().map(|(name, value)| (name.into(), tidy(value.as_ref()).to_owned()));
        Self(Arc::new(tidied.filter(|(_, value)| !value.is_empty()).collect()))
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment").finish_non_exhaustive()
    }
}

impl reqsign_core::Env for Environment {
    fn var(&self, name: &str) -> Option<String> {
        self.get(name).map(str::to_owned)
    }

    fn vars(&self) -> HashMap<String, String> {
        HashMap::clone(&self.0)
    }

    fn home_dir(&self) -> Option<PathBuf> {
        self.get("HOME").map(PathBuf::from)
    }
}

impl reqsign_core::FileRead for Environment {
    /// The error leaves the path out, because people put the secret itself where its path belongs.
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        Ok(tidy(&tokio::fs::read_to_string(self.expand(path)).await?).into())
    }
}

pub(super) fn tidy(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}
