//! `toolgate apply` and `toolgate export`.

use std::path::PathBuf;

use clap::Args;
use http::Method;
use serde_json::Value;
use similar::TextDiff;
use toolgate_model::definitions::{Action, Bundle, Change};
use toolgate_server::config::variable;
use toolgate_wire::json::{self, MAX_NESTING};

use crate::client::{Client, Connection, Refusal, typed};
use crate::document::InputFile;
use crate::terminal::{self, Format};
use crate::{Fatal, document, secrets};

#[derive(Args)]
pub struct Apply {
    /// A definitions file in YAML or JSON, or `-` for standard input
    file: PathBuf,
    /// Show the difference and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also delete the tools, flows, pins, origins and environments that the file lacks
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
    pub async fn run(self) -> Result<(), Fatal> {
        let file = InputFile::read(&self.file)?;
        let in_file = |problem: &str| format!("{}: {problem}", file.place_of(&subject_of(problem, &file.value)));
        let mut definitions = file.value.clone();
        warn_of_stray_references(&check_shape(&definitions).map_err(|problem| in_file(&problem))?);
        secrets::fill(&mut definitions, variable).map_err(|problem| format!("{}: {problem}", file.label))?;
        let sent = send(&self.gateway.client()?, &definitions, self.dry_run, self.prune).await;
        let applied = sent.map_err(|mut error| {
            if let Some(Refusal { body, .. }) = error.downcast_mut().filter(|it: &&mut Refusal| it.body["code"] == 422)
            {
                body["message"] = in_file(body["message"].as_str().unwrap_or_default()).into();
            }
            error
        })?;
        show(&applied, self.format)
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

fn check_shape(definitions: &Value) -> Result<Bundle, String> {
    json::parse_request(definitions.to_string().into(), MAX_NESTING).map_err(|error| {
        // The position is in the JSON that was made from the file, and would mislead.
        let problem = error.message.rsplit_once(" at line 1 column ").map_or(&*error.message, |(problem, _)| problem);
        match problem.contains("expected a string") {
            true => format!("{problem}. Put the value in quotes"),
            false => problem.to_owned(),
        }
    })
}

/// The path in the file of what a refusal is about: the definition that it names, then the field that it starts with.
fn subject_of(problem: &str, definitions: &Value) -> String {
    let entries = |section: &'static str| definitions[section].as_array().into_iter().flatten().enumerate();
    let is_refused = |entry: &Value| problem.contains(&format!("{} cannot be", entry.get("origin").unwrap_or(entry)));
    if let Some((index, _)) = entries("origins").find(|(_, entry)| is_refused(entry)) {
        return format!("origins[{index}]");
    }
    let definition = [("tool", "tools"), ("flow", "flows")].into_iter().find_map(|(kind, section)| {
        let is_named = |name: &str| problem.contains(&format!("the {kind} `{name}`"));
        let (index, _) = entries(section).find(|(_, entry)| entry["name"].as_str().is_some_and(is_named))?;
        Some(format!("{section}[{index}]."))
    });
    let start = problem.split(": ").nth(usize::from(problem.starts_with("In the "))).unwrap_or_default();
    let field = start.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
    definition.unwrap_or_default() + field.unwrap_or_default()
}

fn warn_of_stray_references(bundle: &Bundle) {
    for tool in &bundle.tools {
        let overridden = tool.environment_overrides.values().filter_map(|other| other.web_url.as_ref());
        if tool.web_url.iter().chain(overridden).chain(tool.public_headers.values()).any(|text| text.contains("${")) {
            terminal::remark(format!(
                "warning: `{}` has `${{` in a URL or a public header, where it stays as written. \
                 Only `headers` and `secretQuery` take values from the environment.",
                tool.name
            ));
        }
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
