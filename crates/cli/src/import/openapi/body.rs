//! A request's body: which of its media types is sent, and who fills it.

use serde_json::{Map, Value, json};
use toolgate_model::definitions::BodyFormat;

use super::draft::Draft;
use super::flatten::{self, COMBINATORS};
use super::schema::{Object, entries, list};

/// How deep in a body a field that the run supplies is looked for.
const MAX_DEPTH: usize = 4;

impl<'a> Draft<'a> {
    /// Returns the schema of the fields that the model gives beside its other arguments, if the body is an object.
    pub fn add_body(&mut self, request_body: &'a Value, method: &str) -> Result<Option<Object>, String> {
        if entries(&request_body["content"]).next().is_none() {
            return Ok(None);
        }
        let (media_type, format, media) = self.choose(&request_body["content"])?;
        let is_object = format != BodyFormat::Text && self.schemas.is_object(&media["schema"]);
        let mut schema = self.schemas.convert(&media["schema"])?;
        let fields = if is_object {
            let mut fields = flatten::opened(&mut self.schemas, schema, 0)?;
            self.taken = flatten::property_names(&fields);
            let is_usual = !matches!(method, "get" | "delete");
            // Stripe describes an empty form for each `GET`.
            if !is_usual && self.taken.is_empty() && fields.get("additionalProperties") == Some(&false.into()) {
                return Ok(None);
            }
            let fixed = self.take_supplied(&mut fields, 0)?;
            self.body = if is_usual && fixed.is_empty() { Value::Null } else { fixed.into() };
            Some(fields)
        } else {
            if let Some((fields, description)) = schema.as_object_mut().zip(request_body.get("description")) {
                fields.entry("description").or_insert(description.clone());
            }
            let is_required = request_body["required"] == true;
            self.body = format!("[[{}]]", self.declare("body", "request", schema, is_required)).into();
            None
        };
        if format == BodyFormat::Form {
            self.add_form_styles(media)?;
        }
        if media_type != "application/json" && !media_type.contains('*') {
            self.headers.insert("Content-Type".to_owned(), media_type.into());
        }
        Ok(fields)
    }

    /// JSON if it is offered, else a form, else text.
    fn choose(&self, content: &'a Value) -> Result<(&'a str, BodyFormat, &'a Value), String> {
        let holds_file = |media: &'a Value| self.schemas.holds_file(&media["schema"]);
        let offered = entries(content).map(|(kind, media)| (kind.as_str(), BodyFormat::of(kind), media));
        let usable = offered.filter(|&(kind, format, media)| match format {
            BodyFormat::Json => true,
            BodyFormat::Form | BodyFormat::Multipart => !holds_file(media),
            BodyFormat::Text => {
                let is_text = kind.starts_with("text/") && media["schema"].is_null();
                !holds_file(media) && !is_binary(kind) && (is_text || self.schemas.may_be(&media["schema"], "string"))
            }
        });
        usable.min_by_key(|(kind, format, _)| (*format, !kind.starts_with("application/json"))).ok_or_else(|| {
            let kinds: Vec<_> = entries(content).map(|(kind, _)| kind.as_str()).collect();
            match entries(content).any(|(kind, media)| holds_file(media) || is_binary(kind)) {
                true => "it uploads a file, which a model cannot give".to_owned(),
                false => format!("a tool sends JSON, a form or text, not {}", kinds.join(" or ")),
            }
        })
    }

    fn add_form_styles(&mut self, media: &'a Value) -> Result<(), String> {
        for (name, encoding) in entries(&media["encoding"]) {
            let Some(field) = self.schemas.fields(&media["schema"]).find(|(field, _)| *field == name) else { continue };
            if encoding.get("style").or(encoding.get("explode")).is_some() {
                let style = self.style(encoding, field.1, "form")?;
                self.styles.extend(style.map(|style| (name.clone(), style)));
            } else if encoding["contentType"] == "application/json" {
                self.styles.insert(name.clone(), json!({"style": "json"}));
            }
        }
        Ok(())
    }

    /// Takes the fields that the run supplies out of an opened schema, and returns them as the tool's `body`.
    fn take_supplied(&mut self, schema: &mut Object, depth: usize) -> Result<Object, String> {
        let (supplied, mut fixed) = (self.choices.supplied, Map::new());
        let mut required: Vec<_> = schema.get("required").into_iter().flat_map(list).cloned().collect();
        for (name, field) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
            if let Some(variable) = supplied.variable(name) {
                fixed.insert(name.clone(), format!("[[{variable}]]").into());
            } else if depth < MAX_DEPTH
                && self.schemas.find_field(field, supplied).is_some()
                && let Ok(mut inner) = flatten::opened(&mut self.schemas, field.clone(), 0)
            {
                let within = self.take_supplied(&mut inner, depth + 1)?;
                // The object is now always sent, so the model must give what else it needs.
                if !within.is_empty() && inner.contains_key("required") && !required.contains(&name.as_str().into()) {
                    required.push(name.as_str().into());
                }
                fixed.extend((!within.is_empty()).then(|| (name.clone(), within.into())));
                inner.insert("type".to_owned(), "object".into());
                *field = inner.into();
            }
        }
        for keyword in COMBINATORS {
            let branches = schema.get_mut(keyword).and_then(Value::as_array_mut).into_iter().flatten();
            for branch in branches.filter_map(Value::as_object_mut) {
                fixed.extend(self.take_supplied(branch, depth)?);
            }
        }
        if !fixed.is_empty() {
            required.retain(|name| !name.as_str().is_some_and(|name| supplied.covers(name)));
            schema.retain(|keyword, _| !matches!(keyword.as_str(), "required" | "examples" | "default"));
            schema.extend((!required.is_empty()).then(|| ("required".to_owned(), required.into())));
            if let Some(fields) = schema.get_mut("properties").and_then(Value::as_object_mut) {
                fields.retain(|name, _| !supplied.covers(name));
            }
        }
        Ok(fixed)
    }
}

fn is_binary(media_type: &str) -> bool {
    let starts = ["image/", "audio/", "video/", "application/octet-stream", "application/pdf", "application/zip"];
    starts.iter().any(|start| media_type.starts_with(start))
}
