//! Adapts a JSON Schema to what a provider accepts.
//!
//! A schema is first put in one standard form ([`refs`], [`upgrade`]). A tool's then gets a plain object for a root
//! ([`root`]) and names that the provider takes ([`keys`]). Where the provider is to enforce it, it must also keep the
//! rules of that mode ([`enforce`]). All this happens once for each schema and provider: see [`cache`].

mod cache;
mod enforce;
mod keys;
mod placement;
mod refs;
mod root;
mod rules;
#[cfg(test)]
mod tests;
mod tree;
mod upgrade;

use std::sync::Arc;

use serde_json::Value;

use self::cache::Purpose;
use self::enforce::Enforced;
pub(crate) use self::enforce::type_of;
use self::keys::Renames;
pub use self::rules::{Load, SchemaMode, SchemaRules};
use self::tree::Work;
use crate::json::Json;

/// A schema as one provider gets it.
#[derive(Debug)]
pub struct Adapted {
    pub json: Json,
    /// The constraints that were lost on the way, each with its place.
    pub lost: Vec<String>,
    /// It keeps the rules of the provider's strict mode.
    pub strict: bool,
    pub load: Load,
    renames: Renames,
    /// The caller's schema describes no object, so it became the one property of one.
    wrapped: bool,
}

impl Adapted {
    /// Whether values must pass through [`Self::to_provider`] and [`Self::to_caller`].
    pub fn reshapes_values(&self) -> bool {
        self.wrapped || !self.renames.is_empty()
    }

    /// A value that fits the caller's schema, in the shape of this one.
    pub fn to_provider(&self, value: &Json) -> Json {
        let value = self.renames.apply(value);
        if self.wrapped { root::wrap_value(&value) } else { value }
    }

    /// A value that fits this schema, in the shape of the caller's.
    pub fn to_caller(&self, value: &Json) -> Json {
        let inner = self.wrapped.then(|| root::unwrap_value(value)).flatten();
        self.renames.undo(inner.as_ref().unwrap_or(value))
    }
}

/// Why a schema cannot be sent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SchemaError {
    #[error("it is not a JSON Schema, which is an object")]
    NotASchema,
    #[error("it cannot be read ({0})")]
    Unreadable(String),
    #[error("it is larger than {} MiB", tree::MAX_BYTES >> 20)]
    TooLarge,
    #[error("its `$ref`s have to be written out there, which makes it too large; repeat fewer definitions")]
    GrowsTooLarge,
    #[error("its `$ref`s have to be written out there, and they are recursive or nest too deeply")]
    TooDeep,
}

/// The schema of a tool's arguments. `strict` is a wish; [`Adapted::strict`] says whether it was met.
pub fn for_tool(schema: Option<&Json>, strict: bool, rules: &SchemaRules) -> Result<Arc<Adapted>, SchemaError> {
    let none = Json::EMPTY_OBJECT;
    cache::adapted(schema.unwrap_or(&none), Purpose::Tool { strict }, rules, |source| {
        let mut draft = Draft::new(source)?;
        let wrapped = root::make_object(&mut draft.tree, &mut draft.work)?;
        let renames =
            if rules.plain_keys { keys::rename(&mut draft.tree, &mut draft.work) } else { Renames::default() };
        placement::fit(&mut draft.tree, rules, &mut draft.work)?;
        placement::state_properties(&mut draft.tree, rules);
        // A model that is shown every constraint does better than one that is held to some of them.
        let enforced =
            strict.then(|| enforce::fit(&draft.tree, rules)).flatten().filter(|enforced| enforced.lost.is_empty());
        Ok(Some(Adapted { renames, wrapped, ..draft.finish(enforced) }))
    })?
    .ok_or(SchemaError::NotASchema)
}

/// The schema of an answer, or `None` where the provider's own mode cannot express it. It never reshapes values.
pub fn for_output(schema: &Json, rules: &SchemaRules) -> Option<Arc<Adapted>> {
    let adapt = |source: &Json| {
        let mut draft = Draft::new(source)?;
        let any_root = matches!(rules.mode, SchemaMode::Open | SchemaMode::Gemini);
        if !any_root && !root::make_object_exactly(&mut draft.tree, &mut draft.work)? {
            return Ok(None);
        }
        if rules.plain_keys && !keys::rename(&mut draft.tree, &mut draft.work).is_empty() {
            return Ok(None);
        }
        placement::fit(&mut draft.tree, rules, &mut draft.work)?;
        // Not elsewhere: a server that makes a grammar would read an empty list of properties as allowing none.
        if rules.mode == SchemaMode::Openai {
            placement::state_properties(&mut draft.tree, rules);
        }
        Ok(match (enforce::fit(&draft.tree, rules), rules.mode) {
            (Some(enforced), mode) if enforced.lost.is_empty() || mode != SchemaMode::Openai => {
                Some(draft.finish(Some(enforced)))
            }
            (_, SchemaMode::Open | SchemaMode::Openai) => Some(draft.finish(None)),
            _ => None,
        })
    };
    cache::adapted(schema, Purpose::Output, rules, adapt).ok().flatten()
}

/// The schema in draft 2020-12, for a validator that is to read older forms and `nullable` as the models are shown
/// them. `None` where that would lose a constraint.
pub fn standard(schema: &Json) -> Option<Value> {
    let Draft { mut tree, work, .. } = Draft::new(schema).ok()?;
    tree.as_object_mut()?.shift_remove("$schema");
    work.lost.is_empty().then_some(tree)
}

/// A schema on its way, starting in the standard form.
struct Draft<'a> {
    source: &'a Json,
    original: Value,
    tree: Value,
    work: Work,
}

impl<'a> Draft<'a> {
    fn new(source: &'a Json) -> Result<Self, SchemaError> {
        let original: Value =
            serde_json::from_str(source.as_str()).map_err(|error| SchemaError::Unreadable(error.to_string()))?;
        let mut work = Work::for_source(source.as_str().len());
        let mut tree = match &original {
            Value::Object(_) => refs::gather(&original, &mut work)?,
            Value::Bool(false) => serde_json::json!({"not": {}}),
            Value::Bool(true) | Value::Null => serde_json::json!({}),
            // PHP writes an empty object this way.
            Value::Array(items) if items.is_empty() => serde_json::json!({}),
            _ => return Err(SchemaError::NotASchema),
        };
        upgrade::upgrade(&mut tree, &mut work);
        Ok(Self { source, original, tree, work })
    }

    fn finish(mut self, enforced: Option<Enforced>) -> Adapted {
        let (strict, load) = (enforced.is_some(), enforced.as_ref().map(|enforced| enforced.load).unwrap_or_default());
        if let Some(enforced) = enforced {
            self.tree = enforced.tree;
            self.work.lost.extend(enforced.lost);
        }
        let json = if self.tree == self.original {
            self.source.clone()
        } else {
            // It may no longer be of the draft that it names.
            self.tree.as_object_mut().map(|root| root.shift_remove("$schema"));
            Json::from(&self.tree)
        };
        Adapted { json, lost: self.work.lost, strict, load, renames: Renames::default(), wrapped: false }
    }
}
