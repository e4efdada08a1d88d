//! One operation of the document, and the tool that carries it out.

use serde_json::{Value, json};

use super::draft::Draft;
use super::schema::{Converter, entries, list, resolve};
use super::supplied::Supplied;
use super::{flatten, text};

pub struct Operation<'a> {
    pub document: &'a Value,
    pub path: &'a str,
    /// The path's entry, whose parameters and servers the operation inherits.
    pub item: &'a Value,
    pub method: &'a str,
    pub own: &'a Value,
}

/// What the user has said of the tool, beside the document.
pub struct Choices<'a> {
    /// A path, or a URL.
    pub base: Option<&'a str>,
    pub supplied: Supplied<'a>,
    pub token_header: Option<&'a str>,
    pub secret_headers: Vec<&'a str>,
}

impl<'a> Operation<'a> {
    /// The tool, with notes on whatever optional part it lacks; or why there can be none.
    pub fn tool(&self, name: &str, choices: &Choices<'_>) -> Result<(Value, Vec<String>), String> {
        if !matches!(self.method, "get" | "post" | "put" | "patch" | "delete") {
            return Err("a tool's method is GET, POST, PUT, PATCH or DELETE".to_owned());
        }
        let mut draft = Draft::new(self, choices);
        // A request without its body is another operation, so a body that cannot be sent is never just left out.
        let fields = draft.add_body(resolve(self.document, &self.own["requestBody"])?, self.method)?;
        for parameter in self.parameters()? {
            draft.add_parameter(parameter)?;
        }
        if draft.path.contains(['{', '}']) {
            return Err("its path names a parameter that it does not describe".to_owned());
        }

        let Draft { mut schemas, path, query, headers, body, styles, arguments, required, mut notes, .. } = draft;
        let mut parameters = flatten::with_arguments(fields, arguments, required, &mut notes);
        parameters.extend(schemas.definitions()?);
        let parameters = Value::from(parameters);
        if let Some(field) = Converter::new(&parameters).find_field(&parameters, choices.supplied) {
            return Err(format!("it has `{field}` inside a list or a parameter, where a run cannot supply it"));
        }
        let mark = match query.is_empty() {
            true => "",
            false if path.contains('?') => "&",
            false => "?",
        };
        let base = choices.base.map_or_else(|| self.base_path(), str::to_owned);
        let tool = json!({
            "name": name,
            "description": self.description(),
            "parameters": parameters,
            "webUrl": format!("{}{mark}{}", joined(&base, &path), query.join("&")),
            "method": self.method,
            "publicHeaders": headers,
            "body": body,
            "styles": styles,
            "callbackTokenHeader": choices.token_header,
            "callbackTokenScheme": choices.token_header.and_then(|header| self.scheme_in(header)),
        });
        Ok((tool, notes))
    }

    pub fn label(&self) -> String {
        format!("{} {}", self.method.to_uppercase(), self.path)
    }

    /// How a later import knows it again.
    pub fn identity(&self) -> String {
        format!("{} {}", self.method.to_uppercase(), joined(&self.base_path(), self.path))
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        list(&self.own["tags"]).any(|own| own == tag.trim())
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.own["operationId"] == name.trim() || [self.label(), self.short_name()].iter().any(|own| own == name.trim())
    }

    /// Whether one of its parameters or body fields is among these.
    pub fn takes(&self, supplied: Supplied<'_>) -> bool {
        self.parameters().unwrap_or_default().iter().any(|parameter| supplied.covers(text(&parameter["name"])))
            || Converter::new(self.document).find_field(&self.own["requestBody"], supplied).is_some()
    }

    pub fn needs_credentials(&self) -> bool {
        list(self.security()).next().is_some() && list(self.security()).all(|way| entries(way).next().is_some())
    }

    fn security(&self) -> &Value {
        self.own.get("security").unwrap_or(&self.document["security"])
    }

    /// The word that the API expects before a token in this header.
    fn scheme_in(&self, header: &str) -> Option<&str> {
        let all = &self.document["components"]["securitySchemes"];
        let named: Vec<_> = list(self.security()).flat_map(entries).map(|(name, _)| &all[name]).collect();
        // An operation that needs no credentials may still read them.
        let schemes = if named.is_empty() { entries(all).map(|(_, scheme)| scheme).collect() } else { named };
        let words = schemes.into_iter().filter_map(|scheme| {
            let scheme = resolve(self.document, scheme).ok()?;
            match (text(&scheme["type"]), &*text(&scheme["scheme"]).to_ascii_lowercase()) {
                ("oauth2" | "openIdConnect", _) | ("http", "bearer") => Some("Bearer"),
                ("http", "basic") => Some("Basic"),
                ("http", _) => scheme["scheme"].as_str(),
                _ => None,
            }
        });
        words.min_by_key(|word| *word != "Bearer").filter(|_| header.trim().eq_ignore_ascii_case("authorization"))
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

/// `base` is a path, with or without its slashes, or a URL.
fn joined(base: &str, path: &str) -> String {
    let base = base.trim().trim_matches('/');
    let lead = if base.is_empty() || base.contains("://") { "" } else { "/" };
    format!("{lead}{base}/{}", path.trim_start_matches('/'))
}
