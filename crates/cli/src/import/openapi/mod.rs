//! `toolgate import openapi`: which operations become tools, and under which names.

mod body;
mod operation;
mod schema;

use std::collections::HashSet;
use std::path::PathBuf;

use clap::Args;
use serde_json::{Value, json};
use toolgate_model::definitions::Definitions;

use self::operation::Operation;
use self::schema::{entries, list, resolve};
use super::{Common, Found, Remark};
use crate::client::typed;
use crate::document::InputFile;
use crate::{Fatal, unused_name};

const METHODS: [&str; 9] = ["get", "put", "post", "delete", "options", "head", "patch", "trace", "query"];
/// Leaves room for a prefix and a suffix under the limit on a tool's name.
const MAX_NAME_CHARS: usize = 96;

#[derive(Args)]
pub struct OpenApi {
    /// An OpenAPI 3.0 or 3.1 document in YAML or JSON, or `-` for standard input
    file: PathBuf,
    /// Only the operations with one of these tags, and those that --operation names
    #[arg(long = "tag", value_delimiter = ',', value_name = "A,B")]
    tags: Vec<String>,
    /// Only these operations, each by its operationId or as "GET /path"
    #[arg(long = "operation", value_delimiter = ',', value_name = "A,B")]
    operations: Vec<String>,
    /// What precedes each path, in place of the path of the document's first server
    #[arg(long, value_name = "PATH")]
    base_path: Option<String>,
    /// Path or query parameters that the run supplies and the model never sees, such as a tenant's id
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    from_caller: Vec<String>,
    /// The header that carries the callback token, in place of X-Tool-Token
    #[arg(long, value_name = "NAME")]
    token_header: Option<String>,
}

impl OpenApi {
    pub(super) fn read(&self, common: &Common) -> Result<Found, Fatal> {
        let InputFile { label, value: document, .. } = InputFile::read(&self.file)?;
        // Unquoted in YAML, `3.1` is a number.
        let version = document["openapi"].to_string();
        if !version.trim_matches('"').starts_with("3.") {
            return Err(
                format!("{label} has no `openapi: 3.x`. If it is Swagger 2, convert it to OpenAPI 3 first").into()
            );
        }
        let mut found = Found::default();
        let operations = operations(&document, &mut found.skipped);
        self.check_filters(&operations)?;

        // Every operation takes its name, chosen or not, so that a filter never changes which tool a name means.
        let mut taken = HashSet::new();
        for operation in &operations {
            let wanted = format!("{}{}", common.prefix.as_deref().unwrap_or_default(), name_of(operation));
            let name = unused_name(&wanted, |name| !taken.insert(name.to_owned()));
            if !self.chooses(operation) {
                continue;
            }
            let remark = |message| Remark { operation: operation.label(), message };
            match operation.tool(&name, self, common).and_then(|(tool, notes)| Ok((storable(tool)?, notes))) {
                Ok((tool, notes)) => {
                    found.tools.push(tool);
                    found.notes.extend(notes.into_iter().map(remark));
                    found
                        .notes
                        .extend((name != wanted).then(|| remark(format!("`{wanted}` is taken, so it is `{name}`"))));
                }
                Err(problem) => found.skipped.push(remark(problem)),
            }
        }
        let is_secured = operations.iter().any(|operation| self.chooses(operation) && operation.needs_credentials());
        if is_secured && self.token_header.is_none() && common.headers.is_empty() {
            let message = "it asks for credentials, and the tools send only the callback token, as X-Tool-Token. \
                           See --token-header and --header";
            found.notes.push(Remark { operation: "the API".to_owned(), message: message.to_owned() });
        }
        Ok(found)
    }

    fn chooses(&self, operation: &Operation<'_>) -> bool {
        (self.tags.is_empty() && self.operations.is_empty())
            || self.tags.iter().any(|tag| operation.has_tag(tag))
            || self.operations.iter().any(|name| operation.is_named(name))
    }

    /// A misspelt `--from-caller` would hand the model a value that was meant to be the caller's.
    fn check_filters(&self, all: &[Operation<'_>]) -> Result<(), String> {
        let check = |option, names: &[String], matches: fn(&Operation<'_>, &str) -> bool| {
            let unknown = names.iter().find(|name| !all.iter().any(|operation| matches(operation, name)));
            unknown.map_or(Ok(()), |name| Err(format!("{option} {name}: no operation in the document matches it")))
        };
        check("--tag", &self.tags, |operation, tag| operation.has_tag(tag))?;
        check("--operation", &self.operations, |operation, name| operation.is_named(name))?;
        check("--from-caller", &self.from_caller, |operation, name| operation.has_url_parameter(name))
    }
}

fn operations<'a>(document: &'a Value, skipped: &mut Vec<Remark>) -> Vec<Operation<'a>> {
    let mut operations = Vec::new();
    for (path, item) in entries(&document["paths"]).filter(|(path, _)| !path.starts_with("x-")) {
        match resolve(document, item) {
            Ok(item) => {
                let methods = entries(item).filter(|(method, _)| METHODS.contains(&method.as_str()));
                operations.extend(methods.map(|(method, own)| Operation { document, path, item, method, own }));
            }
            Err(message) => skipped.push(Remark { operation: path.clone(), message }),
        }
    }
    operations
}

fn name_of(operation: &Operation<'_>) -> String {
    let own = operation.own["operationId"].as_str().map(identifier).filter(|name| !name.is_empty());
    let name = own.unwrap_or_else(|| identifier(&format!("{} {}", operation.method, operation.path)));
    name.chars().take(MAX_NAME_CHARS).collect()
}

/// The words of `text`, joined so that they can name a tool or a placeholder.
fn identifier(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '-'));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

/// The gateway's own checks, so that one bad operation does not stop the rest.
fn storable(tool: Value) -> Result<Value, String> {
    let definition = typed(&tool).map_err(|error| error.to_string())?;
    Ok(json!(Definitions::default().put_tool(definition).map_err(|error| error.message)?))
}

impl Operation<'_> {
    fn label(&self) -> String {
        format!("{} {}", self.method.to_uppercase(), self.path)
    }

    fn has_tag(&self, tag: &str) -> bool {
        list(&self.own["tags"]).any(|own| own == tag.trim())
    }

    fn is_named(&self, name: &str) -> bool {
        self.own["operationId"] == name.trim() || self.label() == name.trim()
    }

    fn needs_credentials(&self) -> bool {
        let ways = self.own.get("security").unwrap_or(&self.document["security"]);
        list(ways).next().is_some() && list(ways).all(|way| entries(way).next().is_some())
    }
}
