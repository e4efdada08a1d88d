//! `toolgate apply` and `toolgate export`.

use std::path::PathBuf;

use clap::Args;
use http::Method;
use serde_json::Value;
use similar::TextDiff;
use toolgate_model::definitions::{Action, Change};

use crate::client::{Client, Connection, Refusal, typed};
use crate::definition_files::DefinitionFiles;
use crate::terminal::{self, Format};
use crate::{Ending, Fatal, document, secrets};

#[derive(Args)]
pub struct Apply {
    /// Definitions files in YAML or JSON, folders of them, or `-` for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Show the difference and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Like --dry-run, and exit with 4 if there is a difference
    #[arg(long)]
    check: bool,
    /// Also delete the tools, flows, pins, environments and lasting origins that the files lack
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    gateway: Connection,
}

#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    gateway: Connection,
}

impl Apply {
    pub async fn run(self) -> Result<Ending, Fatal> {
        let files = DefinitionFiles::read(&self.paths)?;
        let sent = send(&self.gateway.client()?, &files.merged, self.dry_run || self.check, self.prune).await;
        let applied = sent.map_err(|mut error| {
            if let Some(Refusal { body, .. }) = error.downcast_mut().filter(|it: &&mut Refusal| it.body["code"] == 422)
            {
                body["message"] = files.locate(body["message"].as_str().unwrap_or_default()).into();
            }
            error
        })?;
        show(&applied, self.format)?;
        Ok(if self.check && !applied["changes"][0].is_null() { Ending::Differs } else { Ending::Done })
    }
}

impl Export {
    pub async fn run(self) -> Result<(), Fatal> {
        let mut definitions = self.gateway.client()?.get("/definitions").await?;
        let variables = secrets::refer(&mut definitions);
        if !variables.is_empty() {
            terminal::remark(format!("Secrets are not exported. To apply this file, set {}.", variables.join(", ")));
        }
        document::print(definitions, self.format)
    }
}

pub async fn send(client: &Client, definitions: &Value, dry_run: bool, prune: bool) -> Result<Value, Fatal> {
    client.call(Method::POST, &format!("/definitions?dryRun={dry_run}&prune={prune}"), Some(definitions)).await
}

/// Prints what [`send`] answered.
pub fn show(applied: &Value, format: Format) -> Result<(), Fatal> {
    if format.json {
        return Ok(terminal::print_json(applied)?);
    }
    let (changes, dry_run) = (typed::<Vec<Change>>(&applied["changes"])?, applied["dryRun"] == true);
    for change in &changes {
        let sign = match change.action {
            Action::Create => '+',
            Action::Update => '~',
            Action::Delete => '-',
        };
        terminal::say(format!("{sign} {} {}", change.kind, change.name))?;
        if dry_run {
            difference(change)?.iter().try_for_each(|line| terminal::say(format!("    {line}")))?;
        }
    }
    let count = if changes.len() == 1 { "1 change".to_owned() } else { format!("{} changes", changes.len()) };
    Ok(terminal::say(match (changes.is_empty(), dry_run) {
        (true, _) => "Nothing to change.".to_owned(),
        (false, true) => format!("{count} to make. This was a dry run."),
        (false, false) => format!("{count} made."),
    })?)
}

fn difference(change: &Change) -> Result<Vec<String>, Fatal> {
    let text = |side: &Option<Value>| match side.clone().filter(Value::is_object) {
        Some(mut definition) => {
            document::tidy(&mut definition);
            document::yaml(&definition)
        }
        None => Ok(String::new()),
    };
    let (before, after) = (text(&change.before)?, text(&change.after)?);
    let unified = TextDiff::from_lines(&before, &after).unified_diff().to_string();
    let lines = unified.lines().skip(1).map(|line| if line.starts_with("@@") { " ..." } else { line }.to_owned());
    Ok(lines.chain(change.changed_secrets.iter().map(|field| format!("~{field} gets a new secret"))).collect())
}
