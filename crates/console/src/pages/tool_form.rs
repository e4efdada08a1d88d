//! A tool as the fields of a form, and back.

use std::collections::BTreeMap;

use toolgate_model::definitions::{Override, Secret, SecretMap, ToolDefinition, ToolType};
use toolgate_wire::Error;

use crate::form::{Form, field_and_problem};

/// Secrets become rows that have a name and no value.
pub fn fill(form: &mut Form, tool: &ToolDefinition) {
    form.fill("", tool, &["parameters", "body", "styles", "imported"]);
    let public_headers = tool.public_headers.iter().map(|(name, value)| format!("{name}: {value}\n"));
    form.set("publicHeaders", public_headers.collect::<String>());

    let mut maps = vec![("", "headers", &tool.headers), ("", "secretQuery", &tool.secret_query)];
    for (environment, replaced) in &tool.environment_overrides {
        let prefix = format!("environmentOverrides.{environment}.");
        form.fill(&prefix, replaced, &[]);
        for (place, secrets) in [("headers", &replaced.headers), ("secretQuery", &replaced.secret_query)] {
            if let Some(secrets) = secrets {
                form.set(format_args!("{prefix}{place}"), "own");
                maps.push((environment, place, secrets));
            }
        }
    }
    let rows = maps
        .into_iter()
        .flat_map(|(environment, place, secrets)| secrets.keys().map(move |name| [environment, place, name]));
    for (index, row) in rows.enumerate() {
        for (field, value) in ["environment", "place", "name"].into_iter().zip(row) {
            form.set(format_args!("secrets[{index}].{field}"), value);
        }
    }
}

/// The fields that the chosen type hides are left out.
pub fn read<'a>(
    form: &Form,
    name: &str,
    stored: Option<&ToolDefinition>,
    environments: impl Iterator<Item = &'a String>,
) -> Result<ToolDefinition, Error> {
    let tool_type = form.choice("toolType")?.unwrap_or_default();
    let is_agent = tool_type == ToolType::Agent;
    let is_external = tool_type == ToolType::External;
    // Every field is named, so that a new one cannot be lost by saving the form.
    let mut tool = ToolDefinition {
        name: name.to_owned(),
        description: form.prose("description"),
        tool_type,
        parameters: form.json("parameters")?,
        web_url: form.text("webUrl").filter(|_| !is_agent),
        method: form.choice("method")?.unwrap_or_default(),
        headers: SecretMap::new(),
        secret_query: SecretMap::new(),
        public_headers: BTreeMap::new(),
        callback_token_header: form.text("callbackTokenHeader").filter(|_| !is_agent),
        callback_token_scheme: form.text("callbackTokenScheme").filter(|_| !is_agent),
        body: form.json("body")?.filter(|_| is_external),
        styles: form.json("styles")?.filter(|_| !is_agent).unwrap_or_default(),
        accept_statuses: if is_external { statuses(form)? } else { Vec::new() },
        select: form.text("select"),
        max_result_bytes: form.number("maxResultBytes")?,
        imported: form.json("imported")?,
        timeout_ms: form.number("timeoutMs")?,
        approval: form.choice("approval")?,
        is_async: is_external && form.is("async", true),
        wait_ms: form.number("waitMs")?,
        environment_overrides: BTreeMap::new(),
        remote_name: form.text("remoteName").filter(|_| tool_type == ToolType::Mcp),
        flow: form.text("flow").filter(|_| is_agent),
    };
    if is_agent {
        return Ok(tool);
    }
    tool.public_headers = public_headers(form)?;
    for environment in environments {
        let field = |name| form.text(format_args!("environmentOverrides.{environment}.{name}"));
        let own = |place| field(place).map(|_| SecretMap::new());
        let approval = form.choice(format_args!("environmentOverrides.{environment}.approval"))?;
        let replaced =
            Override { web_url: field("webUrl"), headers: own("headers"), secret_query: own("secretQuery"), approval };
        tool.environment_overrides.insert(environment.clone(), replaced);
    }
    (0..form.rows("secrets", "name")).try_for_each(|index| add_secret(&mut tool, stored, form, index))?;
    for (environment, replaced) in &mut tool.environment_overrides {
        for (place, secrets) in [("headers", &mut replaced.headers), ("secretQuery", &mut replaced.secret_query)] {
            // An environment whose last secret was deleted goes back to the shared ones.
            let had_some = own_secrets(stored, environment, place).is_some_and(|earlier| !earlier.is_empty());
            secrets.take_if(|secrets| secrets.is_empty() && had_some);
        }
    }
    tool.environment_overrides.retain(|_, replaced| *replaced != Override::default());
    Ok(tool)
}

fn statuses(form: &Form) -> Result<Vec<u16>, Error> {
    let statuses: Result<_, _> = form.list("acceptStatuses").iter().map(|status| status.parse()).collect();
    statuses.map_err(|_| Error::invalid("acceptStatuses", "give numbers, such as `404, 409`"))
}

/// The secrets that an environment has in place of the shared ones.
fn own_secrets<'a>(tool: Option<&'a ToolDefinition>, environment: &str, place: &str) -> Option<&'a SecretMap> {
    let replaced = tool?.environment_overrides.get(environment)?;
    if place == "secretQuery" { replaced.secret_query.as_ref() } else { replaced.headers.as_ref() }
}

fn public_headers(form: &Form) -> Result<BTreeMap<String, String>, Error> {
    let mut headers = BTreeMap::new();
    for (number, line) in form.lines("publicHeaders") {
        let fault = |problem| Error::invalid("publicHeaders", format!("line {number} {problem}"));
        let (name, value) = line.split_once(':').ok_or_else(|| fault("is not of the form `Name: value`"))?;
        if headers.insert(name.trim().to_owned(), value.trim().to_owned()).is_some() {
            return Err(fault("repeats a name"));
        }
    }
    Ok(headers)
}

/// One row of the secrets.
struct Row {
    /// None for a shared secret.
    environment: Option<String>,
    place: &'static str,
    name: Option<String>,
    /// Blank stands for the API's `null`, which keeps the stored value.
    value: Option<String>,
}

impl Row {
    fn read(form: &Form, index: usize) -> Self {
        let field = |name| form.text(format_args!("secrets[{index}].{name}"));
        let place = if field("place").as_deref() == Some("secretQuery") { "secretQuery" } else { "headers" };
        Self { environment: field("environment"), place, name: field("name"), value: field("value") }
    }

    /// The API's name for the map that holds it. For an environment, that also names the checkbox.
    fn map_path(&self) -> String {
        let prefix = self.environment.as_ref().map(|name| format!("environmentOverrides.{name}."));
        prefix.unwrap_or_default() + self.place
    }
}

fn add_secret(
    tool: &mut ToolDefinition,
    stored: Option<&ToolDefinition>,
    form: &Form,
    index: usize,
) -> Result<(), Error> {
    let row = Row::read(form, index);
    let fault = |problem| Error::invalid(format_args!("secrets[{index}].name"), problem);
    let Some(name) = &row.name else {
        return row.value.map_or(Ok(()), |_| Err(fault("a secret needs a name")));
    };
    let earlier = row.environment.as_ref().and_then(|environment| own_secrets(stored, environment, row.place));
    if let Some(unticked) = earlier.filter(|_| form.text(row.map_path()).is_none()) {
        if row.value.is_none() && unticked.contains_key(name) {
            return Ok(());
        }
        return Err(fault("its environment is set to use the shared secrets. Tick that box again, or clear this row"));
    }
    let in_query = row.place == "secretQuery";
    let secrets = match row.environment.map(|name| tool.environment_overrides.entry(name).or_default()) {
        Some(replaced) if in_query => replaced.secret_query.get_or_insert_default(),
        Some(replaced) => replaced.headers.get_or_insert_default(),
        None if in_query => &mut tool.secret_query,
        None => &mut tool.headers,
    };
    let secret = row.value.map(|value| Secret::new(&value)).unwrap_or_default();
    secrets.insert(name.clone(), secret).map_or(Ok(()), |_| Err(fault("an earlier row has the same name")))
}

/// Moves an error about a secret, such as `headers.X-Key`, to that secret's row.
pub fn at_its_row(form: &Form, error: Error) -> Error {
    let moved = field_and_problem(&error).and_then(|(path, problem)| {
        let mut rows = (0..form.rows("secrets", "name")).map(|index| (index, Row::read(form, index)));
        let is_named = |row: &Row| row.name.as_ref().is_some_and(|name| path == format!("{}.{name}", row.map_path()));
        let (index, row) = rows.find(|(_, row)| is_named(row))?;
        let field = if row.value.is_some() { "name" } else { "value" };
        Some(Error::invalid(format_args!("secrets[{index}].{field}"), problem.trim_end_matches('.')))
    });
    moved.unwrap_or(error)
}

/// If `field` is a secret's value, the name of that secret. No page may hold such a value.
pub fn secret_in<'a>(form: &'a Form, field: &str) -> Option<&'a str> {
    let row = field.strip_suffix(".value").filter(|row| row.starts_with("secrets["))?;
    Some(form.get(format_args!("{row}.name")))
}
