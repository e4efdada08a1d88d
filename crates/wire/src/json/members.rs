//! One level of a JSON object, for changing a few members and keeping the rest as they were written.

use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::Json;
use super::writer::{self, Encode};

/// In their order. A path is the names of nested members, joined by dots.
#[derive(Clone, Debug, Default)]
pub struct Members(Vec<(String, Json)>);

impl Members {
    /// None for a value that is not an object.
    pub fn of(json: &Json) -> Self {
        json.parse().unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// `null` counts as absent.
    pub fn get(&self, path: &str) -> Option<Json> {
        let (name, rest) = split(path);
        let (_, value) = self.0.iter().rfind(|(known, _)| known == name).filter(|(_, it)| it.as_str() != "null")?;
        rest.map_or_else(|| Some(value.clone()), |rest| Self::of(value).get(rest))
    }

    /// Whether the member is this string.
    pub fn is(&self, path: &str, expected: &str) -> bool {
        self.get(path).and_then(|value| value.as_text()).is_some_and(|text| text == expected)
    }

    /// The items of a member that is an array.
    pub fn list(&self, path: &str) -> Vec<Json> {
        self.get(path).and_then(|list| list.parse().ok()).unwrap_or_default()
    }

    /// Replaces a member in its place, or adds it at the end.
    pub fn set(&mut self, path: &str, value: impl Encode) -> &mut Self {
        self.put(path, Some(Json::of(value)))
    }

    /// Sets a member, or removes it.
    pub fn put(&mut self, path: &str, value: Option<Json>) -> &mut Self {
        let (name, rest) = split(path);
        let value = match rest {
            Some(_) if value.is_none() && self.get(path).is_none() => return self,
            Some(rest) => Some(self.get(name).as_ref().map(Self::of).unwrap_or_default().put(rest, value).to_json()),
            None => value,
        };
        let place = self.0.iter().position(|(known, _)| known == name).unwrap_or(self.0.len());
        self.0.retain(|(known, _)| known != name);
        if let Some(value) = value {
            self.0.insert(place, (name.to_owned(), value));
        }
        self
    }

    pub fn remove(&mut self, path: &str) -> Option<Json> {
        let value = self.get(path);
        self.put(path, None);
        value
    }

    pub fn to_json(&self) -> Json {
        Json::of(self)
    }
}

fn split(path: &str) -> (&str, Option<&str>) {
    path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)))
}

impl Encode for Members {
    fn encode(&self, out: &mut Vec<u8>) {
        out.reserve(self.iter().map(|(name, value)| name.len() + value.as_str().len() + 4).sum::<usize>() + 2);
        writer::object(out, |object| self.iter().for_each(|(name, value)| _ = object.entry(name, value)));
    }
}

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Members {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_leaves_every_other_member_as_it_was_written() {
        let mut members: Members =
            crate::json::parse(&r#"{"a":1.50,"b":{"c":1,"d":"\u00e9"},"e":null}"#.into()).unwrap();
        members.set("b.c", "x").set("f.g", true).put("a.h", None).put("i.j", None);
        assert_eq!(members.remove("e"), None);
        assert_eq!(members.to_json().as_str(), r#"{"a":1.50,"b":{"c":"x","d":"\u00e9"},"f":{"g":true}}"#);
    }
}
