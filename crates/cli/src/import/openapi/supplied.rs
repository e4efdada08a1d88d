//! `--from-caller`: the values that the run supplies, and that the model never sees.

use toolgate_model::definitions::{RUN_PLACEHOLDERS, fold_name};

use super::names::identifier;

/// Each entry is `NAME`, or `NAME=VARIABLE`.
#[derive(Clone, Copy)]
pub struct Supplied<'a>(pub &'a [String]);

impl Supplied<'_> {
    /// The placeholder that fills a parameter or a field. `tenant_id` also names `tenantId` and `X-Tenant-Id`.
    pub fn variable(self, name: &str) -> Option<String> {
        let bare = name.strip_prefix("X-").or(name.strip_prefix("x-")).unwrap_or(name);
        let mut entries = self.0.iter().map(|entry| entry.split_once('=').unwrap_or((entry, entry)));
        let names = |written: &str| [name, bare].iter().any(|name| fold_name(name) == fold_name(written));
        let (_, variable) = entries.find(|(listed, variable)| names(listed) || names(variable))?;
        Some(match identifier(variable) {
            _ if RUN_PLACEHOLDERS.contains(&variable.trim()) => variable.trim().to_owned(),
            usable if usable.starts_with(|c: char| c.is_alphabetic() || c == '_') => usable,
            other => format!("_{other}"),
        })
    }

    pub fn covers(self, name: &str) -> bool {
        self.variable(name).is_some()
    }
}
