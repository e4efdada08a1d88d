//! What each Claude model takes.

use std::sync::LazyLock;

use regex::Regex;

use crate::dialect::checks::among;

/// A model's family and version, such as `sonnet-5-6`, on whichever host.
pub(crate) struct Claude(String);

impl Claude {
    /// `None` for a name that is not Claude's.
    pub fn named(model: &str) -> Option<Self> {
        static NAME: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"claude-([a-z]+-\d(?:[-.]\d)?|3)(?:\D|$)").expect("a valid pattern"));
        Some(Self(NAME.captures(model)?[1].replace('.', "-")))
    }

    pub fn is(&self, models: &str) -> bool {
        among(&self.0, models)
    }

    pub fn is_retired(&self) -> bool {
        self.is("3 opus-4 opus-4-0 opus-4-1 sonnet-4 sonnet-4-0 sonnet-4-5")
    }

    /// Budgets are its only way to think, and it takes a prefill.
    pub fn is_before_4_6(&self) -> bool {
        self.is_retired() || self.is("haiku-4-5 opus-4-5")
    }

    /// It takes thinking budgets and sampling settings.
    pub fn is_before_4_7(&self) -> bool {
        self.is_before_4_6() || self.is("opus-4-6 sonnet-4-6")
    }

    pub fn is_5_6(&self) -> bool {
        self.is("opus-5-6 sonnet-5-6 fable-5-2 mythos-5-2")
    }

    pub fn thinks_by_default(&self) -> bool {
        !self.is_before_4_7() && !self.is("opus-4-7 opus-4-8")
    }

    pub fn refuses_forced_choice(&self) -> bool {
        self.is_5_6() || self.is("opus-5-5 fable-5-1 mythos-5-1 sonnet-5-5")
    }

    pub fn binds_thinking_to_prefix(&self) -> bool {
        self.is_5_6() || self.is("opus-5-5 fable-5-1 sonnet-5-5 haiku-5-5")
    }

    /// The thinking type that turns thinking off.
    pub fn off_switch(&self) -> Option<&'static str> {
        if self.is("sonnet-5-5") {
            return Some("between_tools");
        }
        (!self.refuses_forced_choice() && !self.is("fable-5 mythos-5")).then_some("disabled")
    }

    pub fn max_output(&self) -> u64 {
        if self.is_before_4_6() { 64_000 } else { 128_000 }
    }
}
