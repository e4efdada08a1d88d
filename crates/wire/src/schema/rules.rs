//! What a provider's schemas may hold.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct SchemaRules {
    /// A property's name is up to 64 letters, digits, `_`, `.` and `-`.
    pub plain_keys: bool,
    /// It takes no `$ref`.
    pub refuses_refs: bool,
    /// The model misreads a `$ref`, so each is written out, unless the schema is recursive.
    pub misreads_refs: bool,
    /// Nothing may stand beside a `$ref`.
    pub bare_refs: bool,
    /// It takes no `$schema` and no `$id`.
    pub refuses_identifiers: bool,
    /// An array must have `items`.
    pub needs_items: bool,
    /// Whose rules hold where a schema is enforced: in a strict tool and in structured output.
    pub mode: SchemaMode,
    /// How many tools of a request may be strict.
    pub max_strict_tools: Option<u32>,
    /// How many optional properties a request's enforced schemas may have in all.
    pub max_optional: Option<u32>,
    /// How many properties with a choice of types they may have.
    pub max_unions: Option<u32>,
}

/// How much of what a provider will enforce in one request is taken.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub(super) tools: usize,
    pub(super) optional: usize,
    pub(super) unions: usize,
}

impl Load {
    /// Adds a strict tool's load, if there is room for it.
    pub fn admit_tool(&mut self, tool: Self, rules: &SchemaRules) -> bool {
        let sum =
            Self { tools: self.tools + 1, optional: self.optional + tool.optional, unions: self.unions + tool.unions };
        sum.is_within(rules).then(|| *self = sum).is_some()
    }

    pub(super) fn is_within(self, rules: &SchemaRules) -> bool {
        let counts = [
            (self.tools, rules.max_strict_tools),
            (self.optional, rules.max_optional),
            (self.unions, rules.max_unions),
        ];
        counts.into_iter().all(|(count, limit)| limit.is_none_or(|limit| count <= limit as usize))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SchemaMode {
    /// Any schema is taken, as by the servers that turn one into a grammar.
    #[default]
    Open,
    /// Any schema is taken, but enforced only if its objects are closed and have no optional property.
    Openai,
    /// Objects are closed, and there are no bounds and no recursion.
    Claude,
    /// A fixed list of keywords, and recursion only through optional properties.
    Gemini,
    /// Every object requires a property, and there are no bounds.
    Cohere,
}
