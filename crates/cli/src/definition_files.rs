//! The files that `apply` reads, as one document, and the file and line of a fault in it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::{Map, Value};
use toolgate_model::definitions::Bundle;
use toolgate_server::config::variable;
use toolgate_wire::json::{self, MAX_NESTING};

use crate::document::InputFile;
use crate::{Fatal, secrets, terminal};

pub struct DefinitionFiles {
    files: Vec<InputFile>,
    /// Each section's entries from all of the files, in order, with their secrets filled in.
    pub merged: Value,
}

impl DefinitionFiles {
    pub fn read(paths: &[PathBuf]) -> Result<Self, Fatal> {
        let (mut files, mut merged) = (Vec::new(), Map::new());
        for path in paths.iter().map(|path| files_at(path)).collect::<Result<Vec<_>, _>>()?.concat() {
            let file = InputFile::read(&path)?;
            let in_file = |problem: String| format!("{}: {problem}", file.place_of(&subject_of(&problem, &file.value)));
            warn_of_stray_references(&check_shape(&file.value).map_err(in_file)?);
            let mut filled = file.value.clone();
            secrets::fill(&mut filled, variable).map_err(|problem| format!("{}: {problem}", file.label))?;
            for (section, entries) in filled.as_object_mut().into_iter().flatten() {
                if let Value::Array(entries) = entries
                    && let Value::Array(all) = merged.entry(section).or_insert_with(|| Value::Array(Vec::new()))
                {
                    all.append(entries);
                }
            }
            files.push(file);
        }
        Ok(Self { files, merged: merged.into() })
    }

    /// Puts the file and line in front of the gateway's refusal of [`Self::merged`].
    pub fn locate(&self, problem: &str) -> String {
        let subject = subject_of(problem, &self.merged);
        let place = self.entry_at(&subject).or_else(|| match &self.files[..] {
            [only] => Some(only.place_of(&subject)),
            _ => None,
        });
        place.map_or_else(|| problem.to_owned(), |place| format!("{place}: {problem}"))
    }

    /// The place of a path such as `tools[7].webUrl`, whose index counts through all of the files.
    fn entry_at(&self, path: &str) -> Option<String> {
        let (section, rest) = path.split_once('[')?;
        let (index, field) = rest.split_once(']')?;
        let mut entries = self
            .files
            .iter()
            .flat_map(|file| (0..file.value[section].as_array().map_or(0, Vec::len)).map(move |index| (file, index)));
        let (file, index) = entries.nth(index.parse().ok()?)?;
        Some(file.place_of(&format!("{section}[{index}]{field}")))
    }
}

/// A file itself, or the YAML and JSON files under a folder.
fn files_at(path: &Path) -> Result<Vec<PathBuf>, String> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    match files_under(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))? {
        files if files.is_empty() => Err(format!("{} holds no .yaml, .yml or .json file", path.display())),
        files => Ok(files),
    }
}

/// In the order of their names. Hidden files and folders are left out.
fn files_under(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().to_lowercase());
        if name.starts_with('.') {
            continue;
        } else if path.is_dir() {
            files.extend(files_under(&path)?);
        } else if [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending)) {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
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
