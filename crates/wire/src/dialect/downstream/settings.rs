//! The top-level fields of a client's request.

use super::fields::Rest;
use super::intake::Intake;
use crate::json::{Json, Members, Text};
use crate::original::{Extra, Importance};
use crate::{Effort, Error, Reasoning};

/// What a field that the neutral form has no place for means. One with no rule is a hint.
#[derive(Clone, Copy)]
pub(crate) enum Rule {
    /// With this value it asks for nothing.
    Idle(&'static str),
    Is(Importance),
    /// It names something that the provider stores.
    ProviderState,
}

pub(crate) const ESSENTIAL: Rule = Rule::Is(Importance::Essential);
pub(crate) const SHAPES_REPLY: Rule = Rule::Is(Importance::ShapesReply);

impl Intake {
    /// Sorts the top-level fields that nothing has read.
    pub(crate) fn extras(&mut self, rest: Rest, rules: &[(&str, Rule)]) -> Result<(), Error> {
        'fields: for (name, value) in rest {
            let mut importance = Importance::Hint;
            for (_, rule) in rules.iter().filter(|(ruled, _)| *ruled == name) {
                match rule {
                    Rule::Idle(idle) if value.as_str().trim_end_matches(".0").replace(' ', "") == *idle => {
                        continue 'fields;
                    }
                    Rule::Idle(_) => {}
                    Rule::Is(ruled) => importance = *ruled,
                    Rule::ProviderState => {
                        self.provider_state(&name, &name);
                        self.has_remote_history = true;
                    }
                }
            }
            match name.as_str() {
                "service_tier" => self.notes.price_options.service_tier = value.as_text(),
                "speed" => self.notes.price_options.speed = value.as_text(),
                "inference_geo" => self.notes.price_options.inference_geo = value.as_text(),
                "n" => self.notes.choices = value.parse().ok(),
                "fallbacks" | "models" => self.other_models.extend(model_names(&value)),
                // Some servers match a field's name in any case, and would serve this model in place of the checked one.
                other if ["model", "models"].iter().any(|known| other.eq_ignore_ascii_case(known)) => {
                    return Err(Error::invalid(name, "write it in lower case"));
                }
                _ => {}
            }
            self.notes.fields.push(Extra { name, value, importance });
        }
        Ok(())
    }

    /// An effort that the gateway does not know is left to the provider.
    pub(crate) fn read_effort(&mut self, place: &str, name: &str, effort: Option<Json>) -> Option<Effort> {
        let known = effort?.parse().ok();
        if known.is_none() {
            self.ignored(place, name);
        }
        known
    }

    pub(crate) fn effort(&mut self, effort: Option<Effort>) {
        self.request.prompt.settings.reasoning = effort.map(|effort| Reasoning { effort });
    }

    /// The effort that a budget comes nearest to. A model that takes budgets gets the budget itself.
    pub(crate) fn budget(&mut self, tokens: u32) -> Effort {
        self.request.prompt.extras.thinking_budget = Some(tokens);
        match tokens {
            0..4096 => Effort::Low,
            4096..12_288 => Effort::Medium,
            _ => Effort::High,
        }
    }
}

/// One name or a list, whose entries are names or have a `model`.
fn model_names(value: &Json) -> impl Iterator<Item = Text> {
    let entries = value.parse::<Vec<Json>>().unwrap_or_else(|_| vec![value.clone()]);
    entries.into_iter().filter_map(|entry| Members::of(&entry).get("model").unwrap_or(entry).as_text())
}
