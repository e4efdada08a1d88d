//! Brings every reference to one form, `#` or `#/$defs/NAME`, so that later steps can move things about.

use std::collections::{HashMap, HashSet};

use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use super::SchemaError;
use super::keys::{alias, is_plain};
use super::tree::{self, Node, Work};

pub(super) const DEFS: &str = "#/$defs/";
const MAX_ID_BYTES: usize = 2048;

/// A copy of `original` whose definitions are all in the root's `$defs`. A reference that leads nowhere is lost.
pub(super) fn gather(original: &Value, work: &mut Work) -> Result<Value, SchemaError> {
    let base = Url::parse("schema:///root").expect("it is a URL");
    let mut tree = original.clone();
    let mut gatherer = Gatherer {
        original,
        work,
        places: HashMap::from([(base.clone(), String::new())]),
        resolved: HashMap::new(),
        references: HashMap::from([(String::new(), "#".into())]),
        names: HashSet::new(),
        definitions: Vec::new(),
    };
    gatherer.index(&mut tree, &base, &mut String::new())?;
    let base = tree.as_object().and_then(|root| identifier(root, &base)).unwrap_or(base);
    for keyword in ["$defs", "definitions"] {
        for name in original[keyword].as_object().into_iter().flat_map(Node::keys).filter(|name| is_plain(name)) {
            gatherer.define(format!("/{keyword}/{name}"), &base);
        }
    }
    gatherer.rewrite(&mut tree, &base, &mut String::new())?;

    let mut defs = Node::new();
    while let Some((name, mut place, base)) = gatherer.definitions.get(defs.len()).cloned() {
        let mut definition = gatherer.work.copy(original.pointer(&place).unwrap_or(&Value::Null))?;
        gatherer.rewrite(&mut definition, &base, &mut place)?;
        defs.insert(name, definition);
    }
    if let Value::Object(root) = &mut tree
        && !defs.is_empty()
    {
        // A section such as OpenAPI's `components` has served its purpose.
        let used: HashSet<_> =
            gatherer.definitions.iter().filter_map(|(_, place, _)| place.split('/').nth(1)).collect();
        root.retain(|keyword, _| tree::constraint(keyword).is_some() || !used.contains(keyword.as_str()));
        root.insert("$defs".into(), defs.into());
    }
    Ok(tree)
}

/// The URL that a schema gives itself.
fn identifier(node: &Node, base: &Url) -> Option<Url> {
    let id = ["$id", "id"].iter().find_map(|keyword| node.get(*keyword)?.as_str())?;
    base.join(id).ok().filter(|url| url.as_str().len() <= MAX_ID_BYTES).map(|url| match url.fragment() {
        Some("") => without_fragment(&url),
        _ => url,
    })
}

fn without_fragment(url: &Url) -> Url {
    let mut url = url.clone();
    url.set_fragment(None);
    url
}

struct Gatherer<'a> {
    original: &'a Value,
    work: &'a mut Work,
    /// Where each `$id` and anchor is.
    places: HashMap<Url, String>,
    /// The new reference for each URL met.
    resolved: HashMap<Url, Option<String>>,
    /// The new reference for each place.
    references: HashMap<String, String>,
    names: HashSet<String>,
    /// Each with its name, its place, and the URL that its own references start from.
    definitions: Vec<(String, String, Url)>,
}

impl Gatherer<'_> {
    fn index(&mut self, schema: &mut Value, base: &Url, place: &mut String) -> Result<(), SchemaError> {
        let Value::Object(node) = schema else { return Ok(()) };
        let own = identifier(node, base);
        let base = own.as_ref().unwrap_or(base);
        let anchors = ["$anchor", "$dynamicAnchor"].iter().filter_map(|keyword| node.get(*keyword)?.as_str());
        for url in anchors.filter_map(|anchor| base.join(&format!("#{anchor}")).ok()).chain(own.clone()) {
            self.work.spend(place.len() + url.as_str().len())?;
            self.places.entry(url).or_insert_with(|| place.clone());
        }
        tree::children(node, place, &mut |child, place| self.index(child, base, place))
    }

    fn rewrite(&mut self, schema: &mut Value, base: &Url, place: &mut String) -> Result<(), SchemaError> {
        let Value::Object(node) = schema else { return Ok(()) };
        // A schema that was reached by its own URL is already at its base.
        let own = identifier(node, base).filter(|_| self.places.get(base) != Some(place));
        let base = own.as_ref().unwrap_or(base);
        for keyword in ["$dynamicRef", "$recursiveRef"] {
            if let Some(reference) = node.shift_remove(keyword) {
                node.entry("$ref").or_insert(reference);
            }
        }
        if let Some(reference) = node.get_mut("$ref") {
            let url = reference.as_str().and_then(|reference| base.join(reference).ok());
            match url.map(|url| self.resolve(url)).transpose()?.flatten() {
                Some(resolved) => *reference = resolved.into(),
                None => {
                    node.shift_remove("$ref");
                    self.work.lose("$ref", place);
                }
            }
        }
        node.retain(|keyword, value| match keyword.as_str() {
            "$id" => place.is_empty() && value.as_str().is_some_and(|id| !id.trim_end_matches('#').contains('#')),
            "id" | "$anchor" | "$dynamicAnchor" | "$recursiveAnchor" => false,
            other => !tree::is_definitions(other),
        });
        tree::children(node, place, &mut |child, place| self.rewrite(child, base, place))
    }

    fn resolve(&mut self, url: Url) -> Result<Option<String>, SchemaError> {
        if let Some(known) = self.resolved.get(&url) {
            return Ok(known.clone());
        }
        let (document, fragment) = (without_fragment(&url), url.fragment().unwrap_or_default());
        let place = if fragment.is_empty() || fragment.starts_with('/') {
            let pointer = percent_decode_str(fragment).decode_utf8_lossy();
            self.places.get(&document).map(|place| format!("{place}{pointer}"))
        } else {
            self.places.get(&url).cloned()
        };
        self.work.spend(place.as_ref().map_or(0, String::len) + url.as_str().len())?;
        let is_schema =
            |place: &String| self.original.pointer(place).is_some_and(|to| to.is_object() || to.is_boolean());
        let reference = place.filter(is_schema).map(|place| self.define(place, &document));
        self.resolved.insert(url, reference.clone());
        Ok(reference)
    }

    /// The reference to the schema at `place`, which becomes a definition if it is not one yet.
    fn define(&mut self, place: String, base: &Url) -> String {
        if let Some(known) = self.references.get(&place) {
            return known.clone();
        }
        let last = place.rsplit('/').next().unwrap_or_default();
        let is_free = is_plain(last) && !self.names.contains(last);
        let name = if is_free { last.to_owned() } else { alias(last, &place, |name| self.names.contains(name)) };
        let reference = format!("{DEFS}{name}");
        self.names.insert(name.clone());
        self.references.insert(place.clone(), reference.clone());
        self.definitions.push((name, place, base.clone()));
        reference
    }
}

/// The schema that a reference in the standard form leads to. The root is not among the definitions.
pub(super) fn definition<'a>(defs: &'a Value, reference: &Value) -> Option<&'a Value> {
    defs.get(reference.as_str()?.strip_prefix(DEFS)?)
}

/// Before the root changes its meaning, gives the references to it a definition that keeps the old one.
pub(super) fn detach_root(tree: &mut Value) {
    let name = alias("root", "", |name| tree["$defs"].get(name).is_some());
    let mut referred_to = false;
    tree::each(tree, |node, _| {
        if let Some(reference) = node.get_mut("$ref").filter(|reference| *reference == "#") {
            *reference = format!("{DEFS}{name}").into();
            referred_to = true;
        }
    });
    if referred_to {
        let own = tree.as_object().into_iter().flatten();
        let own = own.filter(|(keyword, _)| !matches!(keyword.as_str(), "$defs" | "$id" | "$schema"));
        let root: Node = own.map(|(keyword, value)| (keyword.clone(), value.clone())).collect();
        tree["$defs"][name] = root.into();
    }
}
