//! A call's body: the tool's own `body` with its placeholders filled, the model's arguments, and their encoding.

use http::HeaderValue;
use toolgate_model::definitions::{BodyFormat, ToolDefinition, fold_name};
use toolgate_model::{Variables, plain, same_value};
use toolgate_wire::Failure;
use toolgate_wire::json::{Json, Text, writer};

use crate::arguments::invalid;
use crate::placeholders::{Filler, Place, sole_placeholder};
use crate::styles;

impl Filler<'_> {
    /// A string that is one placeholder takes the value with its type. Nothing, if that is an absent argument.
    pub(crate) fn fill_json(&mut self, template: &Json, place: Place) -> Result<Option<Json>, Failure> {
        if let Some(text) = template.as_text() {
            let text = text.decode();
            return match sole_placeholder(&text) {
                Some(name) => self.whole(name),
                None => Ok(self.expand(&text, place)?.map(|text| Text::from(text).into())),
            };
        }
        if template.is_array() {
            let items = template.parse::<Vec<Json>>().unwrap_or_default();
            let filled: Result<Vec<_>, _> = items.iter().map(|item| self.fill_json(item, Place::Text)).collect();
            let mut list = Vec::new();
            let filled = filled?;
            writer::array(&mut list, |list| filled.iter().flatten().for_each(|item| list.item(item)));
            return Ok(toolgate_wire::json::parse(&String::from_utf8_lossy(&list).into_owned().into()).ok());
        }
        Ok(Some(if template.is_object() { object(&self.fill_fields(template)?) } else { template.clone() }))
    }

    pub(crate) fn fill_fields(&mut self, template: &Json) -> Result<Variables, Failure> {
        let mut fields = Variables::new();
        for (name, value) in template.parse::<Variables>().unwrap_or_default() {
            fields.extend(self.fill_json(&value, Place::Text)?.map(|value| (name, value)));
        }
        Ok(fields)
    }
}

/// Adds the model's fields to the fixed ones. Objects are merged, and a fixed value always stands.
///
/// Returns the path of each field of the model's that had another value than the fixed one.
pub(crate) fn merge(fixed: &mut Variables, given: Variables) -> Vec<String> {
    let names: Vec<_> = fixed.keys().map(|name| fold_name(name)).collect();
    let mut overruled = Vec::new();
    for (name, value) in given {
        // PHP and Rails read `id[]` as `id`, and ASP.NET reads `order.id` into `order`.
        let stem = fold_name(name.split(['[', ']', '.']).next().unwrap_or_default());
        let same = names.iter().position(|other| *other == stem || *other == fold_name(&name));
        match fixed.get_index_of(&name).or(same).map(|index| &mut fixed[index]) {
            None => _ = fixed.insert(name, value),
            Some(standing) if standing.is_object() && value.is_object() => {
                let mut inner = standing.parse().unwrap_or_default();
                let within = merge(&mut inner, value.parse().unwrap_or_default());
                overruled.extend(within.into_iter().map(|path| format!("{name}.{path}")));
                *standing = object(&inner);
            }
            Some(standing) if plain(&value).is_none() || same_value(standing, &value) => {}
            Some(_) => overruled.push(name),
        }
    }
    overruled
}

pub(crate) fn object(fields: &Variables) -> Json {
    Json::object(|object| fields.iter().for_each(|(name, value)| _ = object.entry(name, value)))
}

/// The body's bytes, and the `Content-Type` that they need if that is not the tool's own.
pub(crate) fn encode(
    tool: &ToolDefinition,
    format: BodyFormat,
    body: &Json,
) -> Result<(String, Option<HeaderValue>), Failure> {
    let fields = || body.parse::<Variables>().map_err(|_| invalid("a form is made of an object's fields".into()));
    Ok(match format {
        BodyFormat::Json => (body.as_str().to_owned(), None),
        BodyFormat::Text => (plain(body).unwrap_or_default(), None),
        BodyFormat::Form => {
            let fields = fields()?;
            let pairs =
                fields.iter().flat_map(|(name, value)| styles::pairs(name, value, tool.styles.get(name).copied()));
            (pairs.collect::<Vec<_>>().join("&"), None)
        }
        BodyFormat::Multipart => {
            // No value can hold its own hash, and the same call is the same bytes when it is planned again.
            let boundary =
                hex::encode(&ring::digest::digest(&ring::digest::SHA256, body.as_str().as_bytes()).as_ref()[..16]);
            let content_type = format!("multipart/form-data; boundary={boundary}").try_into().ok();
            (multipart(&fields()?, &boundary), content_type)
        }
    })
}

/// A part for each field, and for each item of a list.
fn multipart(fields: &Variables, boundary: &str) -> String {
    let mut body = String::new();
    for (name, value) in fields {
        let name = name.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A").replace('\\', "%5C");
        for item in value.parse::<Vec<Json>>().unwrap_or_else(|_| vec![value.clone()]) {
            let Some(text) = plain(&item) else { continue };
            let kind = if item.is_object() || item.is_array() { "Content-Type: application/json\r\n" } else { "" };
            body += &format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n{kind}\r\n{text}\r\n");
        }
    }
    body + &format!("--{boundary}--\r\n")
}
