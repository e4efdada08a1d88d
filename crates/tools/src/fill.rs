//! Fills a tool's URL, headers and body, and keeps the model from replacing anything that is not its to give.

use std::collections::{HashMap, HashSet};

use http::HeaderValue;
use percent_encoding::{percent_decode_str, utf8_percent_encode};
use toolgate_model::definitions::{BodyFormat, Method, Serialization, Target, ToolDefinition, ToolType, fold_name};
use toolgate_model::{Variables, plain};
use toolgate_wire::Failure;
use toolgate_wire::json::{Json, Text};

use crate::arguments::invalid;
use crate::placeholders::{Filler, LITERAL, Place, Sources, sole_placeholder};
use crate::{body, styles};

#[derive(Default)]
pub(crate) struct Filled {
    pub path: String,
    /// Encoded `key=value` pairs.
    pub query: Vec<String>,
    pub headers: Vec<(String, String)>,
    pub body: Option<Json>,
    /// The undeclared arguments that were left out because they could have shadowed a value that is not the model's to give.
    pub ignored: Vec<String>,
}

struct Builder<'a> {
    tool: &'a ToolDefinition,
    sources: Sources<'a>,
    filler: Filler<'a>,
    /// The URL's own pairs and the secret ones, by their folded keys.
    keys: HashMap<String, Pair>,
    filled: Filled,
}

#[derive(Default)]
struct Pair {
    /// It carries a caller's value or a secret.
    is_callers: bool,
    /// Nothing for a secret, or for a pair that was left out.
    value: Option<Json>,
}

/// How the tool's body is written.
pub(crate) fn format(tool: &ToolDefinition) -> (BodyFormat, &str) {
    let stated = tool.public_headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("content-type"));
    let stated = stated.filter(|_| tool.tool_type == ToolType::External);
    let content_type = stated.map_or("application/json", |(_, value)| value);
    (BodyFormat::of(content_type), content_type)
}

pub(crate) fn fill(tool: &ToolDefinition, target: &Target<'_>, sources: Sources<'_>) -> Result<Filled, Failure> {
    let keys = target.secret_query.keys().map(|key| (fold_name(key), Pair { is_callers: true, value: None })).collect();
    let filler = Filler::new(sources, &tool.styles);
    let mut builder = Builder { tool, sources, filler, keys, filled: Filled::default() };
    builder.fill_path(target.url.path)?;
    builder.fill_headers()?;

    let sends_fields = tool.tool_type == ToolType::Mcp || !matches!(tool.method, Method::Get | Method::Delete);
    let fixed = match &tool.body {
        Some(fields) if fields.is_object() => Some(builder.filler.fill_fields(fields)?),
        Some(whole) => {
            let (format, content_type) = format(tool);
            let is_markup = format == BodyFormat::Text && ["xml", "html"].iter().any(|it| content_type.contains(it));
            builder.filled.body =
                builder.filler.fill_json(whole, if is_markup { Place::Markup } else { Place::Text })?;
            None
        }
        None => sends_fields.then(Variables::new),
    };
    // Last, so that all of the caller's values are known when the model's objects are spread into pairs.
    builder.fill_query(target)?;

    let rest = builder.remaining_arguments(fixed.as_ref())?;
    match fixed {
        Some(fixed) => builder.add_to_body(fixed, rest)?,
        None => rest.iter().try_for_each(|(name, value)| builder.add_pairs(name, name, value))?,
    }
    Ok(builder.filled)
}

impl Builder<'_> {
    fn fill_path(&mut self, template: &str) -> Result<(), Failure> {
        self.filled.path = self.filler.expand(template, Place::Path)?.unwrap_or_default();
        // Some servers decode a path before they resolve it, so an escaped slash parts segments too.
        let decoded = percent_decode_str(&self.filled.path).decode_utf8_lossy();
        match decoded.split(['/', '\\']).any(|segment| matches!(segment, "." | "..")) {
            true => Err(invalid("a value in the URL's path may not be, or hold, `.` or `..` as a segment".into())),
            false => Ok(()),
        }
    }

    fn fill_headers(&mut self) -> Result<(), Failure> {
        for (name, template) in &self.tool.public_headers {
            let place = if name.eq_ignore_ascii_case("cookie") { Place::Cookie } else { Place::Text };
            let Some(value) = self.filler.expand(template, place)? else { continue };
            if HeaderValue::from_str(&value).is_err() {
                return Err(invalid(format!("a value in the header `{name}` may not hold a control character")));
            }
            self.filled.headers.push((name.clone(), value));
        }
        Ok(())
    }

    fn fill_query(&mut self, target: &Target<'_>) -> Result<(), Failure> {
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        for (key, template) in target.url.pairs() {
            let is_callers = template.is_some_and(|template| self.filler.uses_caller(template));
            self.keys.entry(fold_name(&decoded(key))).or_default().is_callers |= is_callers;
        }
        for (written, template) in target.url.pairs() {
            let (key, written) = (decoded(written), utf8_percent_encode(written, LITERAL));
            let styled = template.and_then(sole_placeholder).filter(|name| self.tool.styles.contains_key(*name));
            let sent = match (styled, template) {
                (Some(name), Some(template)) => {
                    let Some(mut value) = self.filler.whole(name)? else { continue };
                    if !self.filler.uses_caller(template) {
                        value = self.without_shadows(&key, &value, self.tool.styles[name], &Variables::new());
                    }
                    self.add_pairs(&key, name, &value)?;
                    value
                }
                (_, Some(template)) => {
                    let Some(value) = self.filler.expand(template, Place::Query)? else { continue };
                    self.filled.query.push(format!("{written}={value}"));
                    Text::from(decoded(&value)).into()
                }
                (_, None) => {
                    self.filled.query.push(written.to_string());
                    Text::EMPTY.into()
                }
            };
            self.keys.entry(fold_name(&key)).or_default().value = Some(sent);
        }
        Ok(())
    }

    fn add_pairs(&mut self, key: &str, name: &str, value: &Json) -> Result<(), Failure> {
        let pairs = styles::pairs(key, value, self.tool.styles.get(name).copied());
        // `DELETE /items?id=` with no id at all would be `DELETE /items`.
        if pairs.is_empty() && plain(value).is_some() && self.tool.method != Method::Get {
            return Err(invalid(format!("`{name}` is empty, which a URL cannot tell from its being left out")));
        }
        self.filled.query.extend(pairs);
        Ok(())
    }

    /// The arguments that filled no placeholder. They join the `fixed` fields of a body, or else the query.
    fn remaining_arguments(&mut self, fixed: Option<&Variables>) -> Result<Variables, Failure> {
        let Sources { variables, arguments, .. } = self.sources;
        let offered: HashSet<_> = variables.keys().map(|name| fold_name(name)).collect();
        let (mut rest, no_fields) = (Variables::new(), Variables::new());
        for (name, value) in &arguments.values {
            if self.filler.consumed.contains(name) {
                continue;
            }
            let whole = fold_name(name);
            if arguments.declares(name) {
                let key =
                    self.keys.get(&whole).filter(|key| key.is_callers || (fixed.is_none() && key.value.is_some()));
                if let Some(sent) = self.filler.supplied.get(&whole).map(Some).or(key.map(|key| key.value.as_ref())) {
                    arguments.check_agrees(name, sent)?;
                    continue;
                }
            } else if [whole, stem(name)].iter().any(|name| self.is_taken(name) || offered.contains(name)) {
                self.filled.ignored.push(name.clone());
                continue;
            }
            let spread =
                self.tool.styles.get(name).filter(|_| fixed.is_none() || format(self.tool).0 == BodyFormat::Form);
            let kept = spread.map(|how| self.without_shadows(name, value, *how, fixed.unwrap_or(&no_fields)));
            rest.insert(name.clone(), kept.unwrap_or_else(|| value.clone()));
        }
        Ok(rest)
    }

    /// The model's object, less the properties that its style would send under a key that is taken.
    fn without_shadows(&mut self, key: &str, value: &Json, how: Serialization, fixed: &Variables) -> Json {
        let Ok(mut properties) = value.parse::<Variables>() else { return value.clone() };
        let shadows = |property: &str| {
            let head = property.split(['[', ']']).next().unwrap_or_default();
            let Some(sent) = styles::property_key(key, head, how).map(|sent| fold_name(&sent)) else { return false };
            let is_taken = self.is_taken(&sent) || fixed.keys().any(|name| fold_name(name) == sent);
            is_taken && sent != fold_name(key)
        };
        let dropped: Vec<_> = properties.extract_if(.., |property, _| shadows(property)).collect();
        self.filled.ignored.extend(dropped.into_iter().map(|(property, _)| format!("{key}.{property}")));
        body::object(&properties)
    }

    fn is_taken(&self, folded: &str) -> bool {
        self.filler.supplied.contains_key(folded) || self.keys.contains_key(folded)
    }

    fn add_to_body(&mut self, mut fields: Variables, rest: Variables) -> Result<(), Failure> {
        let overruled = body::merge(&mut fields, rest);
        let arguments = self.sources.arguments;
        for name in overruled.iter().filter(|name| arguments.declares(name)) {
            arguments.check_agrees(name, None)?;
        }
        self.filled.ignored.extend(overruled);
        // Many servers refuse a `GET` with a body, so it has none unless there is something to say.
        let is_needed = !fields.is_empty() || self.tool.method != Method::Get || self.tool.tool_type == ToolType::Mcp;
        self.filled.body = is_needed.then(|| body::object(&fields));
        Ok(())
    }
}

/// PHP and Rails read `id[]` as `id`.
fn stem(name: &str) -> String {
    fold_name(name.split('[').next().unwrap_or_default())
}
