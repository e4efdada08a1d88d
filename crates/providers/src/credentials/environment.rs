//! Variables and files, as people really write them.

use std::path::{Path, PathBuf};

use http::Uri;
use toolgate_egress::Origin;

use super::CredentialError;

#[derive(Clone, Copy)]
pub(super) struct Environment<'a>(pub &'a dyn Fn(&str) -> Option<String>);

impl Environment<'_> {
    /// A blank variable counts as unset.
    pub fn get(self, name: &str) -> Option<String> {
        Some(tidy(&(self.0)(name)?).to_owned()).filter(|value| !value.is_empty())
    }

    /// A path, with the `~` expanded that an env file or a service unit leaves as it is.
    pub fn path(self, name: &str) -> Option<PathBuf> {
        let path = self.get(name)?;
        Some(path.strip_prefix("~/").and_then(|rest| self.in_home(rest)).unwrap_or_else(|| path.into()))
    }

    pub fn in_home(self, path: &str) -> Option<PathBuf> {
        Some(Path::new(&self.get("HOME").or_else(|| self.get("USERPROFILE"))?).join(path))
    }
}

pub(super) fn tidy(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

/// The error gives `what` and not the path, because people put the secret itself where its path belongs.
pub(super) fn read(what: &str, path: &Path) -> Result<String, CredentialError> {
    let text = std::fs::read_to_string(path);
    text.map(|text| tidy(&text).to_owned())
        .map_err(|error| CredentialError::Invalid(format!("cannot read the file at {what}: {error}")))
}

pub(super) fn url(what: &str, text: &str) -> Result<(Uri, Origin), CredentialError> {
    let invalid = |cause: &dyn std::error::Error| CredentialError::Invalid(format!("{what} is not usable: {cause}"));
    let origin = Origin::parse(text).map_err(|error| invalid(&error))?;
    Ok((text.parse().map_err(|error| invalid(&error))?, origin))
}

/// A URL to which a secret may be sent.
pub(super) fn confidential_url(what: &str, text: &str) -> Result<Uri, CredentialError> {
    match url(what, text)? {
        (uri, origin) if origin.is_https() || origin.is_loopback() => Ok(uri),
        _ => Err(CredentialError::Invalid(format!("{what} must use https, since secrets travel over it"))),
    }
}
