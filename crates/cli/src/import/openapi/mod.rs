//! `toolgate import openapi`: which operations become tools, and which stored tools they update.

mod body;
mod draft;
mod flatten;
mod names;
mod operation;
mod schema;
mod source;
mod supplied;
mod swagger;
mod update;

use std::collections::HashSet;
use std::path::PathBuf;

use clap::Args;
use serde_json::{Value, json};
use toolgate_model::definitions::{Definitions, Imported, ToolUrl};

use self::operation::{Choices, Operation};
use self::schema::{entries, resolve};
use self::supplied::Supplied;
use super::{Common, Found, Remark};
use crate::client::typed;
use crate::{Fatal, unused_name};

const METHODS: [&str; 9] = ["get", "put", "post", "delete", "options", "head", "patch", "trace", "query"];

#[derive(Args)]
pub struct OpenApi {
    /// An OpenAPI 3 or Swagger 2 document in YAML or JSON: a file, a URL, or `-` for standard input
    #[arg(value_name = "FILE|URL")]
    source: PathBuf,
    /// Only the operations with one of these tags, and those that --operation names
    #[arg(long = "tag", value_delimiter = ',', value_name = "A,B")]
    tags: Vec<String>,
    /// Only these operations, each by its operationId, its tool's name, or as "GET /path"
    #[arg(long = "operation", value_delimiter = ',', value_name = "A,B")]
    operations: Vec<String>,
    /// What precedes each path, in place of the path of the document's first server
    #[arg(long, value_name = "PATH")]
    base_path: Option<String>,
    /// The same with a host, for an API that is not the caller's own app
    #[arg(long, value_name = "URL", conflicts_with = "base_path", value_parser = absolute_url)]
    base_url: Option<String>,
    /// Parameters, headers or body fields that the run supplies and the model never sees, such as a tenant's id.
    /// NAME=VARIABLE takes the value from a variable of another name
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    from_caller: Vec<String>,
    /// The header that carries the callback token, in place of X-Tool-Token
    #[arg(long, value_name = "NAME")]
    token_header: Option<String>,
}

impl OpenApi {
    /// `stored` holds the gateway's tools, of which those from an earlier import are updated.
    pub(super) async fn read(&self, common: &Common, stored: &[Value]) -> Result<Found, Fatal> {
        let document = source::read(&self.source).await?;
        let mut found = Found::default();
        let operations = operations(&document, &mut found.skipped);
        self.check_filters(&operations)?;

        let prefix = common.prefix.as_deref().unwrap_or_default();
        let earlier: Vec<_> = operations.iter().map(|operation| imported_from(operation, prefix, stored)).collect();
        let mut taken: HashSet<_> = earlier.iter().flatten().map(|tool| text(&tool["name"]).to_owned()).collect();
        let mut lacks_credentials = false;
        for (operation, earlier) in operations.iter().zip(earlier) {
            // Every operation takes its name, chosen or not, so that a filter never changes which tool a name means.
            let new = earlier.is_empty().then(|| new_name(operation, prefix, stored, &mut taken));
            if !self.chooses(operation) {
                continue;
            }
            let remark = |message| Remark { operation: operation.label(), message };
            let targets = earlier.into_iter().map(|tool| (text(&tool["name"]), tool));
            for (name, earlier) in targets.chain(new.iter().map(|(name, _)| (name.as_str(), &Value::Null))) {
                match self.tool(operation, name, earlier, common) {
                    Ok((tool, notes)) => {
                        let is_bare = tool["callbackTokenHeader"].is_null() && entries(&tool["headers"]).count() == 0;
                        lacks_credentials |= is_bare && common.headers.is_empty() && operation.needs_credentials();
                        found.updates.extend(earlier.is_object().then(|| name.to_owned()));
                        found.tools.push(tool);
                        let renamed = new.iter().filter_map(|(_, note)| note.clone());
                        found.notes.extend(notes.into_iter().chain(renamed).map(remark));
                    }
                    Err(problem) => found.skipped.push(remark(problem)),
                }
            }
        }
        if lacks_credentials {
            let message = "it asks for credentials, and the tools send only the callback token, as X-Tool-Token. \
                           See --token-header and --header";
            found.notes.push(Remark { operation: "the API".to_owned(), message: message.to_owned() });
        }
        Ok(found)
    }

    /// The options of the `earlier` import, if there was one, still hold. A forgotten `--from-caller` would otherwise
    /// hand the model a value that is the caller's.
    fn tool(
        &self,
        operation: &Operation<'_>,
        name: &str,
        earlier: &Value,
        common: &Common,
    ) -> Result<(Value, Vec<String>), String> {
        let mut imported: Imported = typed(&earlier["imported"]).unwrap_or_default();
        imported.from_caller.retain(|entry| !self.from_caller.contains(entry));
        imported.from_caller.splice(..0, self.from_caller.iter().cloned());
        imported.base = self.base_url.clone().or(self.base_path.clone()).or(imported.base);
        let given = common.headers.iter().map(|(name, _)| name).chain(entries(&earlier["headers"]).map(|it| it.0));
        let choices = Choices {
            base: imported.base.as_deref(),
            supplied: Supplied(&imported.from_caller),
            token_header: self.token_header.as_deref().or(earlier["callbackTokenHeader"].as_str()),
            secret_headers: given.map(String::as_str).collect(),
        };
        let (tool, notes) = operation.tool(name, &choices)?;

        let mut tool = storable(&tool)?;
        imported.operation = operation.identity();
        imported.prefix = common.prefix.clone().unwrap_or_default();
        imported.digests = update::digests(&tool).into_iter().map(|(field, it)| (field.to_owned(), it)).collect();
        tool["imported"] = json!(imported);
        Ok((if earlier.is_null() { tool } else { update::updated(earlier, &tool, common.replace)? }, notes))
    }

    fn chooses(&self, operation: &Operation<'_>) -> bool {
        (self.tags.is_empty() && self.operations.is_empty())
            || self.tags.iter().any(|tag| operation.has_tag(tag))
            || self.operations.iter().any(|name| operation.is_named(name))
    }

    /// A misspelt `--from-caller` would hand the model a value that was meant to be the caller's.
    fn check_filters(&self, all: &[Operation<'_>]) -> Result<(), String> {
        let check = |option, names: &[String], matches: fn(&Operation<'_>, &String) -> bool| {
            let unknown = names.iter().find(|name| !all.iter().any(|operation| matches(operation, name)));
            unknown.map_or(Ok(()), |name| Err(format!("{option} {name}: no operation in the document matches it")))
        };
        check("--tag", &self.tags, |operation, tag| operation.has_tag(tag))?;
        check("--operation", &self.operations, |operation, name| operation.is_named(name))?;
        check("--from-caller", &self.from_caller, |it, entry| it.takes(Supplied(std::slice::from_ref(entry))))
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

/// The stored tools that an import with this prefix made of the operation. A user may have renamed or copied one.
fn imported_from<'a>(operation: &Operation<'_>, prefix: &str, stored: &'a [Value]) -> Vec<&'a Value> {
    let identity = operation.identity();
    let is_its = |imported: &Value| {
        text(&imported["prefix"]) == prefix && update::is_same_operation(text(&imported["operation"]), &identity)
    };
    stored.iter().filter(|tool| is_its(&tool["imported"])).collect()
}

/// The name, with a note if it had to be numbered. A stored tool that has the full name does not get a twin.
fn new_name(
    operation: &Operation<'_>,
    prefix: &str,
    stored: &[Value],
    taken: &mut HashSet<String>,
) -> (String, Option<String>) {
    let [short, full] = [operation.short_name(), operation.full_name()].map(|name| format!("{prefix}{name}"));
    let wanted = if stored.iter().any(|tool| tool["name"] == full) { &full } else { &short };
    let name = unused_name(wanted, |name| !taken.insert(name.to_owned()));
    let note = (name != *wanted).then(|| format!("`{wanted}` is taken, so it is `{name}`"));
    (name, note)
}

/// The gateway's own checks, so that one bad operation does not stop the rest.
fn storable(tool: &Value) -> Result<Value, String> {
    let definition = typed(tool).map_err(|error| error.to_string())?;
    Ok(json!(Definitions::default().put_tool(definition).map_err(|error| error.message)?))
}

fn absolute_url(text: &str) -> Result<String, String> {
    let has_host = ToolUrl::parse(text)?.origin.is_some() && !text.contains('?');
    has_host.then(|| text.trim().to_owned()).ok_or("give a host and a path, such as https://api.example.com/v1".into())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
