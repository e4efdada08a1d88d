//! A tool as the fields of a form, and back.

use std::collections::BTreeMap;

use toolgate_model::definitions::{Override, Secret, SecretMap, ToolDefinition, ToolType};
use toolgate_wire::Error;

use crate::form::Form;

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
        let replaced = Override { web_url: field("webUrl"), headers: own("headers"), secret_query: own("secretQuery") };
        if replaced != Override::default() {
            tool.environment_overrides.insert(environment.clone(), replaced);
        }
    }
    (0..form.rows("secrets", "name")).try_for_each(|index| add_secret(&mut tool, form, index))?;
    Ok(tool)
}

fn statuses(form: &Form) -> Result<Vec<u16>, Error> {
    let statuses: Result<_, _> = form.list("acceptStatuses").iter().map(|status| status.parse()).collect();
    statuses.map_err(|_| Error::invalid("acceptStatuses", "give numbers, such as `404, 409`"))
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

/// A blank value stands for the API's `null`, which keeps the stored one.
fn add_secret(tool: &mut ToolDefinition, form: &Form, index: usize) -> Result<(), Error> {
    let field = |name| form.text(format_args!("secrets[{index}].{name}"));
    let fault = |problem| Error::invalid(format_args!("secrets[{index}].name"), problem);
    let Some(name) = field("name") else {
        return field("value").map_or(Ok(()), |_| Err(fault("a secret needs a name")));
    };
    let in_query = field("place").as_deref() == Some("secretQuery");
    let secrets = match field("environment").map(|name| tool.environment_overrides.entry(name).or_default()) {
        Some(replaced) if in_query => replaced.secret_query.get_or_insert_default(),
        Some(replaced) => replaced.headers.get_or_insert_default(),
        None if in_query => &mut tool.secret_query,
        None => &mut tool.headers,
    };
    let secret = field("value").map(|value| Secret::new(&value)).unwrap_or_default();
    secrets.insert(name, secret).map_or(Ok(()), |_| Err(fault("an earlier row has the same name")))
}
