//! A form's fields as they were typed, and what was wrong with them.
//!
//! Fields are named as in the API, so that the API's errors find the field that they speak of.

use std::collections::BTreeMap;
use std::fmt::Display;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::header::CONTENT_TYPE;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use toolgate_wire::{Error, Reason, json};

use crate::excerpt::indented;
use crate::show::word;

#[derive(Clone, Default)]
pub struct Form {
    fields: BTreeMap<String, String>,
    pub error: Option<Error>,
}

impl Form {
    /// The fields of a posted form, or else of the query. Any other body is left in the request.
    pub async fn take(request: Request, max_bytes: usize) -> Result<(Self, Request), Error> {
        let media_type = request.headers().get(CONTENT_TYPE).map(|value| value.as_bytes()).unwrap_or_default();
        if request.method().is_safe() || !media_type.starts_with(b"application/x-www-form-urlencoded") {
            return Ok((Self::decode(request.uri().query().unwrap_or_default().as_bytes()), request));
        }
        let (head, body) = request.into_parts();
        let unread = |cause| Error::new(Reason::BodyTooLarge, format!("A form may take {max_bytes} bytes: {cause}."));
        let body = to_bytes(body, max_bytes).await.map_err(unread)?;
        Ok((Self::decode(&body), Request::from_parts(head, Body::empty())))
    }

    pub fn decode(encoded: &[u8]) -> Self {
        let mut fields: BTreeMap<String, String> = serde_urlencoded::from_bytes(encoded).unwrap_or_default();
        // Browsers send every line break as CRLF.
        fields.values_mut().for_each(|value| *value = value.replace("\r\n", "\n"));
        Self { fields, error: None }
    }

    pub fn failed(self, error: Error) -> Self {
        Self { error: Some(error), ..self }
    }

    pub fn set(&mut self, name: impl Display, value: impl Display) {
        self.fields.insert(name.to_string(), value.to_string());
    }

    pub fn remove(&mut self, name: &str) -> Option<String> {
        self.fields.remove(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.fields.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Fills a field for each member of an object. Those in `as_json` are edited as JSON, and lists with commas.
    pub fn fill(&mut self, prefix: &str, object: &impl Serialize, as_json: &[&str]) {
        let members = serde_json::to_string(object).and_then(|text| serde_json::from_str(&text));
        let members: BTreeMap<String, json::Json> = members.unwrap_or_default();
        for (name, member) in members {
            let text = match member.parse() {
                _ if as_json.contains(&name.as_str()) => indented(member.as_str()),
                Ok(Value::Array(items)) => items.iter().map(word).collect::<Vec<_>>().join(", "),
                Ok(Value::Object(_)) | Err(_) => continue,
                Ok(scalar) => word(&scalar),
            };
            self.set(format_args!("{prefix}{name}"), text);
        }
    }

    /// As typed, and empty if it is absent.
    pub fn get(&self, name: impl Display) -> &str {
        self.fields.get(&name.to_string()).map_or("", String::as_str)
    }

    pub fn has(&self, name: impl Display) -> bool {
        self.fields.contains_key(&name.to_string())
    }

    pub fn is(&self, name: impl Display, value: impl Display) -> bool {
        self.get(name) == value.to_string()
    }

    /// Without stray spaces, and none if that leaves nothing.
    pub fn text(&self, name: impl Display) -> Option<String> {
        Some(trim(self.get(name)).to_owned()).filter(|text| !text.is_empty())
    }

    /// Prose keeps its spaces.
    pub fn prose(&self, name: impl Display) -> Option<String> {
        Some(self.get(name).to_owned()).filter(|text| !text.is_empty())
    }

    /// Names, set apart by commas or spaces.
    pub fn list(&self, name: impl Display) -> Vec<String> {
        let items = self.get(name).split(|c: char| c == ',' || c.is_whitespace());
        items.filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    /// The lines that are not blank, with their numbers.
    pub fn lines(&self, name: &str) -> impl Iterator<Item = (usize, &str)> {
        (1..).zip(self.get(name).lines().map(trim)).filter(|(_, line)| !line.is_empty())
    }

    /// A fault in it is named by line and column.
    pub fn json<T: DeserializeOwned>(&self, name: impl Display) -> Result<Option<T>, Error> {
        let parse = |_| json::parse(&self.get(&name).trim_start_matches('\u{feff}').into());
        self.text(&name).map(parse).transpose().map_err(|cause| Error::invalid(&name, cause))
    }

    pub fn number<T: std::str::FromStr>(&self, name: impl Display) -> Result<Option<T>, Error> {
        let unfit = |_| Error::invalid(&name, "it must be a whole number, and not negative");
        self.text(&name).map(|text| text.parse()).transpose().map_err(unfit)
    }

    /// One of an enum's names in the API.
    pub fn choice<T: DeserializeOwned>(&self, name: impl Display) -> Result<Option<T>, Error> {
        let chosen = self.text(&name).map(|text| T::deserialize(Value::String(text)));
        chosen.transpose().map_err(|cause| Error::invalid(&name, cause))
    }

    /// How many rows `list[0].field`, `list[1].field` and so on there are.
    pub fn rows(&self, list: &str, field: &str) -> usize {
        (0..).take_while(|index| self.has(format_args!("{list}[{index}].{field}"))).count()
    }

    /// The fields that are not blank as a query string, with `name` changed. An empty `value` leaves it out.
    pub fn query_with(&self, name: &str, value: impl Display) -> String {
        let mut changed = self.clone();
        changed.set(name, value);
        let pairs: Vec<_> = changed.fields.keys().filter_map(|name| Some((name, changed.text(name)?))).collect();
        serde_urlencoded::to_string(pairs).unwrap_or_default()
    }

    /// The field's value, if it is none of `known`. A list must offer it too, or saving would choose another.
    pub fn unlisted(&self, name: impl Display, known: &[String]) -> Option<String> {
        self.text(name).filter(|value| !known.contains(value))
    }

    /// What the error says of this field, or of a part of it.
    pub fn fault(&self, name: impl Display) -> Option<String> {
        let (path, problem) = field_and_problem(self.error.as_ref()?)?;
        match path.strip_prefix(&name.to_string())? {
            "" => Some(problem.to_owned()),
            part if part.starts_with(['.', '[']) => Some(format!("`{}`: {problem}", part.trim_start_matches('.'))),
            _ => None,
        }
    }

    /// The error, for the top of the page. A field that is marked is not called by its name in the API.
    pub fn complaint(&self) -> Option<String> {
        let error = self.error.as_ref()?;
        let fault = self.fields.keys().find_map(|name| self.fault(name));
        Some(fault.map_or_else(|| error.message.clone(), |it| format!("Nothing was saved. See the marked field: {it}")))
    }

    /// Refuses to save over a change that was made after this form was drawn.
    ///
    /// The hidden field `seen` is a fingerprint of what the form was drawn from, and `present` is that of what is stored.
    pub fn check_unchanged(&self, present: &str) -> Result<(), Error> {
        if self.text("seen").is_none_or(|seen| seen == present) {
            return Ok(());
        }
        let message = "Nothing was saved: this was changed after you opened the page. Open it in another tab to see \
                       how, or save again to replace that change.";
        Err(Error::new(Reason::Conflict, message))
    }

    /// The same, for a form with no typed text, whose page is then drawn afresh.
    pub fn check_not_stale(&self, present: &str) -> Result<(), Error> {
        let message = "Nothing was done: this was changed after you opened the page. Here is how it stands now.";
        self.check_unchanged(present).map_err(|_| Error::new(Reason::Conflict, message))
    }

    /// Like [`Self::failed`]. Once the user has been told of a conflict, saving again goes through.
    pub fn failed_against(mut self, error: Error, present: &str) -> Self {
        if error.reason == Reason::Conflict {
            self.set("seen", present);
        }
        self.failed(error)
    }
}

/// The two arguments of [`Error::invalid`].
pub fn field_and_problem(error: &Error) -> Option<(&str, &str)> {
    error.message.strip_prefix('`')?.split_once("`: ")
}

fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}
