//! The names of imported tools.

use super::operation::Operation;

/// Leaves room for a prefix and a suffix under the limit on a tool's name.
const MAX_NAME_CHARS: usize = 96;

impl Operation<'_> {
    /// Its `operationId`, or else its method and path.
    pub fn full_name(&self) -> String {
        let own = self.own["operationId"].as_str().map(identifier).filter(|name| !name.is_empty());
        let name = own.unwrap_or_else(|| identifier(&format!("{} {}", self.method, self.path)));
        name.chars().take(MAX_NAME_CHARS).collect()
    }

    /// FastAPI's ids are the function's name, then the path and the method. The first part is name enough.
    pub fn short_name(&self) -> String {
        let suffix = format!("{}_{}", self.path.replace(|c: char| !c.is_alphanumeric(), "_"), self.method);
        let function = self.own["operationId"].as_str().and_then(|id| id.strip_suffix(&suffix)).map(identifier);
        function.filter(|name| (1..=MAX_NAME_CHARS).contains(&name.len())).unwrap_or_else(|| self.full_name())
    }
}

/// The words of `text`, joined so that they can name a tool or a placeholder.
pub fn identifier(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '-'));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}
