//! What a client's dialect can say and the neutral form cannot.

use serde::{Deserialize, Serialize};

use crate::catalog::{Model, Price};
use crate::dialect::Dialect;
use crate::json::Text;
use crate::original::Extra;
use crate::{HostedTool, Original, Prompt, State, WarningReason, Warnings};

/// A model that refuses `temperature` refuses these too.
pub(crate) const SAMPLING_FIELDS: [&str; 4] = ["frequency_penalty", "presence_penalty", "logit_bias", "top_k"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Extras {
    /// `None` for a request of the native API.
    pub original: Option<Box<Original>>,
    pub thinking_budget: Option<u32>,
    /// Whether the client wants to read the model's reasoning, where a provider gives it only on request.
    pub shows_thinking: Option<bool>,
    /// What a response is to `include` of a provider's own tools.
    pub include: Vec<Text>,
    /// The tools that are declared but may not be called: deferred ones that are not loaded, and those not allowed.
    pub withheld: Vec<Text>,
}

impl Extras {
    /// The client's request, if the model speaks its dialect.
    pub(crate) fn original_for(&self, model: &Model) -> Option<&Original> {
        self.original.as_deref().filter(|original| original.is_for(model))
    }

    /// The client's own top-level fields that a translated request keeps. Warns of all that it loses.
    pub(crate) fn translate(&self, model: &Model, thinks: bool, warnings: &mut Warnings) -> Vec<&Extra> {
        let Some(original) = &self.original else { return Vec::new() };
        let is_own = original.is_for(model);
        let mut lose = |name: &str| {
            let message = format!("`{name:.100}` was left out: it cannot be translated for {}.", model.id);
            warnings.add(WarningReason::ParameterDropped, message);
        };
        original.notes.unread.iter().for_each(|path| lose(path));
        if !self.include.is_empty() && !is_own {
            lose("include");
        }
        let samples = model.quirks.sampling.allows(thinks);
        let is_kept = |Extra { name, .. }: &&Extra| {
            let is_kept =
                is_own && !model.quirks.refuses(name) && (samples || !SAMPLING_FIELDS.contains(&name.as_str()));
            if !is_kept {
                lose(name);
            }
            is_kept
        };
        original.notes.fields.iter().filter(is_kept).collect()
    }
}

impl Prompt {
    /// The model's price with all that this request asks for, such as a service tier or several answers.
    pub fn price_on(&self, model: &Model) -> Option<Price> {
        let price = model.price.as_ref()?;
        let Some(original) = self.extras.original_for(model.serving(self)) else { return Some(price.clone()) };
        // A provider may serve a cheaper tier at the usual price.
        let factor = price.multiplier(&original.notes.price_options)?.max(1.0);
        let is_known = |name: &Text| model.price_of_peer(&name.decode()).is_some();
        let choices = f64::from(original.notes.choices.unwrap_or(1).max(1));
        original.other_models.iter().all(is_known).then(|| price.times(factor * choices))
    }
}

impl State {
    /// State that a client got straight from a provider has no issuer, only `*` and the field that it came in.
    pub(crate) fn is_for(&self, model: &Model) -> bool {
        let Some(field) = self.issuer.escaped().strip_prefix('*') else { return self.issuer == model.issuer };
        match model.dialect {
            Some(Dialect::Anthropic) => field == "block",
            Some(Dialect::OpenaiResponses) => field == "item",
            Some(Dialect::OpenaiChat) if field == "extra_content" => model.quirks.chat.thought_signatures,
            Some(Dialect::OpenaiChat) if field == "thinking" => model.quirks.chat.thinking_parts,
            Some(Dialect::OpenaiChat) => {
                field.starts_with("reasoning") && model.quirks.forward.refuses_in_messages.iter().all(|it| it != field)
            }
            _ => false,
        }
    }
}

impl HostedTool {
    /// Some tools that a provider defines, such as a shell, are still the caller's to run, and are called by name.
    pub fn declares(&self, name: &Text) -> bool {
        self.names().contains(name)
    }

    /// Whether it is the provider's search among the deferred tools.
    pub(crate) fn searches_tools(&self) -> bool {
        self.kind.escaped().starts_with("tool_search")
    }

    pub(crate) fn names(&self) -> Vec<Text> {
        #[derive(Default, Deserialize)]
        struct Named {
            name: Option<Text>,
            tools: Option<Vec<Named>>,
        }
        let Named { name, tools } = self.declaration.parse().unwrap_or_default();
        name.into_iter().chain(tools.into_iter().flatten().filter_map(|tool| tool.name)).collect()
    }
}
