//! A tool that is being put together, and how each parameter finds its place in it.

use serde_json::{Value, json};
use toolgate_model::definitions::{Serialization, fold_name};

use super::names::identifier;
use super::operation::{Choices, Operation};
use super::schema::{Converter, Object, entries, resolve};
use super::text;
use crate::client::{escape, typed};
use crate::unused_name;

/// OpenAPI says that parameters of these names are to be ignored, and the gateway frames the request itself.
const IGNORED_HEADERS: [&str; 5] = ["accept", "content-type", "authorization", "content-length", "host"];

pub struct Draft<'a> {
    pub choices: &'a Choices<'a>,
    pub schemas: Converter<'a>,
    /// The names of the model's arguments.
    pub taken: Vec<String>,
    pub path: String,
    pub query: Vec<String>,
    pub headers: Object,
    pub body: Value,
    pub styles: Object,
    /// The schemas of the arguments that fill placeholders.
    pub arguments: Object,
    pub required: Vec<Value>,
    pub notes: Vec<String>,
}

impl<'a> Draft<'a> {
    pub fn new(operation: &Operation<'a>, choices: &'a Choices<'a>) -> Self {
        // Some documents add a fragment to tell two operations on one path apart.
        let path = operation.path.split('#').next().unwrap_or_default().to_owned();
        let (taken, query, headers, body, styles, arguments, required, notes) = Default::default();
        let schemas = Converter::new(operation.document);
        Self { choices, schemas, taken, path, query, headers, body, styles, arguments, required, notes }
    }

    /// An optional parameter that cannot be sent is left out, with a note. A required one rules the tool out.
    pub fn add_parameter(&mut self, parameter: &'a Value) -> Result<(), String> {
        let (name, place) = (text(&parameter["name"]), text(&parameter["in"]));
        let is_required = parameter["required"] == true || place == "path" || self.choices.supplied.covers(name);
        let part = format!("the {place} parameter `{name}`");
        match self.place(name, place, parameter, is_required) {
            Err(problem) if is_required => return Err(format!("{part} is required, and {problem}")),
            Err(problem) => self.notes.push(format!("{part} is left out, since {problem}")),
            Ok(()) => {}
        }
        Ok(())
    }

    fn place(&mut self, name: &str, place: &str, parameter: &'a Value, is_required: bool) -> Result<(), String> {
        let slot = format!("{{{name}}}");
        match place {
            "path" if !self.path.contains(&slot) => return Err("the path has no place for it".to_owned()),
            "path" | "query" => {}
            "header" if self.fix_header(name, parameter)? => return Ok(()),
            // These often say who is calling, so the model is given none that the API can do without.
            "header" | "cookie" if !is_required => return Err("it is optional. See --from-caller and --header".into()),
            "header" | "cookie" => {}
            _ => return Err("a tool sends arguments only in its URL, headers and body".to_owned()),
        }
        let media = entries(&parameter["content"]).next();
        let schema = &media.map_or(parameter, |(_, media)| media)["schema"];
        let style = match media {
            Some((kind, _)) => kind.contains("json").then(|| json!({"style": "json"})),
            None => self.style(parameter, schema, if place == "query" { "form" } else { "simple" })?,
        };
        let placeholder = match self.choices.supplied.variable(name) {
            Some(variable) => {
                self.notes.extend((variable != name).then(|| format!("the run supplies `{name}` as `{variable}`")));
                variable
            }
            None => {
                let mut declared = self.schemas.convert(schema)?;
                if let Some(fields) = declared.as_object_mut() {
                    fields.extend(parameter.get("description").map(|text| ("description".to_owned(), text.clone())));
                    fields.extend(parameter.get("example").map(|example| ("examples".to_owned(), json!([example]))));
                }
                if matches!(place, "header" | "cookie") {
                    self.notes.push(format!("the model chooses the {place} `{name}`. See --from-caller and --header"));
                }
                self.declare(name, place, declared, is_required)
            }
        };
        let value = format!("[[{placeholder}]]");
        self.styles.extend(style.map(|style| (placeholder, style)));
        match place {
            "path" => self.path = self.path.replace(&slot, &value),
            "query" => self.query.push(format!("{}={value}", escape(name))),
            "header" => _ = self.headers.insert(name.to_owned(), value.into()),
            _ => {
                let others = self.headers.get("Cookie").map(|cookies| format!("{}; ", text(cookies)));
                self.headers
                    .insert("Cookie".to_owned(), format!("{}{name}={value}", others.unwrap_or_default()).into());
            }
        }
        Ok(())
    }

    /// Gives the model an argument. It has the parameter's name, if a placeholder can and no other argument does.
    pub fn declare(&mut self, name: &str, place: &str, schema: Value, is_required: bool) -> String {
        let is_taken = |name: &str| self.taken.iter().any(|taken| taken == name);
        let argument = match identifier(name) {
            name if name.starts_with(|c: char| c.is_alphabetic() || c == '_') && !is_taken(&name) => name,
            name => unused_name(&format!("{place}_{name}"), is_taken),
        };
        self.taken.push(argument.clone());
        self.required.extend(is_required.then(|| argument.as_str().into()));
        self.arguments.insert(argument.clone(), schema);
        argument
    }

    /// The entry in `styles` for a parameter, or for a form's field by its `encoding`. A plain value needs none.
    pub fn style(&self, described: &Value, schema: &'a Value, usual: &str) -> Result<Option<Value>, String> {
        let style = described["style"].as_str().unwrap_or(usual);
        let is_plain = !self.schemas.may_be(schema, "array") && !self.schemas.may_be(schema, "object");
        if is_plain && !matches!(style, "label" | "matrix") {
            return Ok(None);
        }
        let explode = described["explode"].as_bool().filter(|it| *it != (style == "form") && style != "deepObject");
        let known: Result<Serialization, _> = typed(&json!({"style": style, "explode": explode}));
        known.map(|known| Some(json!(known))).map_err(|_| format!("a tool cannot write the style `{style}`"))
    }

    /// Whether the header needs no argument, because it is given, has only one value, or is an idempotency key.
    fn fix_header(&mut self, name: &str, parameter: &'a Value) -> Result<bool, String> {
        let token = self.choices.token_header.unwrap_or("x-tool-token");
        let mut given = self.choices.secret_headers.iter().copied().chain([token]).chain(IGNORED_HEADERS);
        if given.any(|given| given.eq_ignore_ascii_case(name)) {
            return Ok(true);
        }
        let schema = resolve(self.schemas.document, &parameter["schema"])?;
        let only = schema.get("const").or(schema["enum"].get(0).filter(|_| schema["enum"].get(1).is_none()));
        let value = match only.and_then(Value::as_str).filter(|_| parameter["required"] == true) {
            _ if self.choices.supplied.covers(name) => return Ok(false),
            Some(only) => only,
            None if fold_name(name).contains("idempoten") => "[[call.id]]",
            None => return Ok(false),
        };
        self.headers.insert(name.to_owned(), value.into());
        Ok(true)
    }
}
