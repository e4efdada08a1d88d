//! One operation as a tool: its URL, and the arguments that fill it.

use serde_json::{Map, Value, json};

use super::schema::{Converter, Object, entries, list, resolve};
use super::{Common, OpenApi, body, identifier};
use crate::client::escape;
use crate::unused_name;

/// OpenAPI says that parameters of these names are to be ignored.
const IGNORED_HEADERS: [&str; 3] = ["accept", "content-type", "authorization"];

pub struct Operation<'a> {
    pub document: &'a Value,
    pub path: &'a str,
    /// The path's entry, whose parameters and servers the operation inherits.
    pub item: &'a Value,
    pub method: &'a str,
    pub own: &'a Value,
}

struct Draft<'a> {
    options: &'a OpenApi,
    common: &'a Common,
    schemas: Converter<'a>,
    /// Whether the arguments that fill no placeholder go in the query, and not in a body.
    rest_in_query: bool,
    /// Names that an argument for the URL may not take.
    taken: Vec<String>,
    path: String,
    query: Vec<String>,
    arguments: Object,
    required: Vec<Value>,
    public_headers: Object,
    notes: Vec<String>,
}

impl<'a> Operation<'a> {
    /// The tool, with notes on whatever optional part it lacks; or why there can be none.
    pub fn tool(&self, name: &str, options: &OpenApi, common: &Common) -> Result<(Value, Vec<String>), String> {
        if !matches!(self.method, "get" | "post" | "put" | "patch" | "delete") {
            return Err("a tool's method is GET, POST, PUT, PATCH or DELETE".to_owned());
        }
        let mut draft = Draft {
            options,
            common,
            schemas: Converter::new(self.document),
            rest_in_query: matches!(self.method, "get" | "delete"),
            taken: Vec::new(),
            path: self.path.to_owned(),
            query: Vec::new(),
            arguments: Map::new(),
            required: Vec::new(),
            public_headers: Map::new(),
            notes: Vec::new(),
        };
        let body = draft.body(resolve(self.document, &self.own["requestBody"])?)?;
        draft.taken = body.as_ref().map(body::property_names).unwrap_or_default();
        if let Some(field) = draft.taken.iter().find(|field| is_from_caller(options, field)) {
            return Err(format!("its body has `{field}`, and a run can supply only what is in the URL"));
        }
        // A list is sent under its own name, so lists choose theirs first.
        let mut parameters = self.parameters()?;
        parameters.sort_by_cached_key(|parameter| !draft.schemas.may_be(&parameter["schema"], "array"));
        for parameter in parameters {
            let (name, place) = (text(&parameter["name"]), text(&parameter["in"]));
            let added = draft.parameter(name, place, parameter);
            let is_required = parameter["required"] == true || place == "path" || is_from_caller(options, name);
            draft.unless_optional(added, is_required, &format!("the {place} parameter `{name}`"))?;
        }
        if draft.path.contains(['{', '}']) {
            return Err("its path names a parameter that it does not describe".to_owned());
        }

        let Draft { mut schemas, path, query, arguments, required, public_headers, mut notes, .. } = draft;
        let mut parameters = body::with_arguments(body, arguments, required, &mut notes);
        parameters.extend(schemas.definitions()?);
        let base = options.base_path.clone().unwrap_or_else(|| self.base_path());
        let base: String =
            base.trim().split('/').filter(|part| !part.is_empty()).flat_map(|part| ["/", part]).collect();
        let mark = if query.is_empty() {
            ""
        } else if path.contains('?') {
            "&"
        } else {
            "?"
        };
        let tool = json!({
            "name": name,
            "description": self.description(),
            "parameters": parameters,
            "webUrl": format!("{base}/{}{mark}{}", path.trim_start_matches('/'), query.join("&")),
            "method": self.method,
            "publicHeaders": public_headers,
            "callbackTokenHeader": options.token_header,
        });
        Ok((tool, notes))
    }

    pub fn has_url_parameter(&self, name: &str) -> bool {
        let in_url = |parameter: &&Value| parameter["in"] == "path" || parameter["in"] == "query";
        self.parameters().unwrap_or_default().into_iter().filter(in_url).any(|it| it["name"] == name.trim())
    }

    /// The operation's own replace the path's.
    fn parameters(&self) -> Result<Vec<&'a Value>, String> {
        let mut all = Vec::<&Value>::new();
        for parameter in list(&self.item["parameters"]).chain(list(&self.own["parameters"])) {
            let parameter = resolve(self.document, parameter)?;
            all.retain(|other| other["name"] != parameter["name"] || other["in"] != parameter["in"]);
            all.push(parameter);
        }
        Ok(all)
    }

    /// The path of the first server, with its variables at their defaults.
    fn base_path(&self) -> String {
        let server = [self.own, self.item, self.document].into_iter().find_map(|level| level["servers"].get(0));
        let Some(server) = server else { return String::new() };
        let url = entries(&server["variables"]).fold(text(&server["url"]).to_owned(), |url, (name, variable)| {
            let default = &variable["default"];
            url.replace(&format!("{{{name}}}"), &default.as_str().map_or_else(|| default.to_string(), str::to_owned))
        });
        match url.split_once("//") {
            Some((_, address)) => address.split_once('/').unwrap_or_default().1.to_owned(),
            None => url.trim_start_matches('.').to_owned(),
        }
    }

    fn description(&self) -> String {
        let mut parts = ["summary", "description"].map(|field| text(&self.own[field]).trim()).to_vec();
        parts.retain(|part| !part.is_empty());
        parts.dedup();
        if parts.is_empty() { self.label() } else { parts.join("\n\n") }
    }
}

impl<'a> Draft<'a> {
    /// An optional part that cannot be sent is left out, with a note. A required one rules the tool out.
    fn unless_optional<T>(&mut self, made: Result<T, String>, required: bool, part: &str) -> Result<Option<T>, String> {
        match made {
            Ok(made) => return Ok(Some(made)),
            Err(problem) if required => return Err(format!("{part} is required, and {problem}")),
            Err(problem) => self.notes.push(format!("{part} is left out, since {problem}")),
        }
        Ok(None)
    }

    fn body(&mut self, request_body: &'a Value) -> Result<Option<Object>, String> {
        if request_body.is_null() {
            return Ok(None);
        }
        // Many documents forget `required`, and a write without its body is another operation.
        let is_required = request_body["required"] == true || !self.rest_in_query;
        let made = match self.rest_in_query {
            true => Err("a GET or DELETE tool sends none".to_owned()),
            false => body::schema(&mut self.schemas, request_body),
        };
        let Some((media_type, schema)) = self.unless_optional(made, is_required, "the body")? else { return Ok(None) };
        if media_type.contains("+json") && !media_type.contains('*') {
            self.public_headers.insert("Content-Type".to_owned(), media_type.into());
        }
        Ok(Some(schema))
    }

    fn parameter(&mut self, name: &str, place: &str, parameter: &'a Value) -> Result<(), String> {
        let schema = &parameter["schema"];
        match place {
            "path" | "query" => {}
            "header" => return self.header(name, parameter),
            _ => return Err("a tool sends arguments only in its URL and its body".to_owned()),
        }
        if parameter.get("content").is_some() || self.schemas.may_be(schema, "object") {
            return Err("a tool cannot write an object into a URL".to_owned());
        }
        let style = parameter["style"].as_str();
        let is_list = self.schemas.may_be(schema, "array");
        let is_callers = is_from_caller(self.options, name);
        if is_list {
            let repeats = parameter["explode"].as_bool().unwrap_or(matches!(style, None | Some("form")));
            let is_flat = !self.schemas.may_hold(schema, "object") && !self.schemas.may_hold(schema, "array");
            if !(place == "query" && self.rest_in_query && repeats && is_flat && style != Some("deepObject"))
                || is_callers
            {
                return Err("a tool sends a list only as a repeated query key of a GET or DELETE".to_owned());
            }
        } else if let Some(style @ ("label" | "matrix")) = style {
            return Err(format!("a tool cannot write the style `{style}`"));
        }
        let mut declared = self.schemas.convert(schema)?;

        let argument = if is_list { name.to_owned() } else { self.placeholder_name(name, place) };
        self.taken.push(argument.clone());
        if place == "path" {
            let slot = format!("{{{name}}}");
            if !self.path.contains(&slot) {
                return Err("the path has no place for it".to_owned());
            }
            self.path = self.path.replace(&slot, &format!("[[{argument}]]"));
        } else if !is_list {
            self.query.push(format!("{}=[[{argument}]]", escape(name)));
        }
        if is_callers {
            self.notes.extend((argument != name).then(|| format!("the run supplies `{name}` as `{argument}`")));
            return Ok(());
        }
        if let Some(fields) = declared.as_object_mut() {
            fields.extend(parameter.get("description").map(|text| ("description".to_owned(), text.clone())));
            fields.extend(parameter.get("example").map(|example| ("examples".to_owned(), json!([example]))));
        }
        if parameter["required"] == true || place == "path" {
            self.required.push(argument.as_str().into());
        }
        self.arguments.insert(argument, declared);
        Ok(())
    }

    /// The parameter's own name where a placeholder can have it and no other argument does.
    fn placeholder_name(&self, name: &str, place: &str) -> String {
        let is_taken = |name: &str| self.taken.iter().any(|taken| taken == name);
        match identifier(name) {
            name if name.starts_with(|c: char| c.is_alphabetic() || c == '_') && !is_taken(&name) => name,
            name => unused_name(&format!("{place}_{name}"), is_taken),
        }
    }

    fn header(&mut self, name: &str, parameter: &'a Value) -> Result<(), String> {
        let token = self.options.token_header.as_deref().unwrap_or("x-tool-token");
        let mut given = self.common.headers.iter().map(|(name, _)| name.as_str()).chain([token]).chain(IGNORED_HEADERS);
        if given.any(|given| given.eq_ignore_ascii_case(name)) {
            return Ok(());
        }
        let schema = resolve(self.schemas.document, &parameter["schema"])?;
        let only = schema.get("const").or(schema["enum"].get(0).filter(|_| schema["enum"].get(1).is_none()));
        let value = only.and_then(Value::as_str).filter(|_| parameter["required"] == true);
        let value = value.ok_or("a model cannot set a header. Give it a value with --header")?;
        self.public_headers.insert(name.to_owned(), value.into());
        Ok(())
    }
}

fn is_from_caller(options: &OpenApi, name: &str) -> bool {
    options.from_caller.iter().any(|listed| listed.trim() == name)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
