//! What a client's dialect can say and the neutral form cannot. It reaches only a model that is known to take it.

use serde::{Deserialize, Serialize};

use crate::catalog::{Model, SamplingRule};
use crate::dialect::Dialect;
use crate::json::{Json, Text};
use crate::{Error, HostedTool, State, WarningReason, Warnings};

/// A model that refuses `temperature` refuses these too.
const SAMPLING: [&str; 4] = ["frequency_penalty", "presence_penalty", "logit_bias", "top_k"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Extras {
    /// The client's.
    pub dialect: Option<Dialect>,
    pub fields: Vec<Extra>,
    pub thinking_budget: Option<u32>,
    /// Whether the client wants to read the model's reasoning, where a provider gives it only on request.
    pub shows_thinking: Option<bool>,
    /// What a response is to `include` of a provider's own tools.
    pub include: Vec<Text>,
    /// The type of a part of the history that only the client's dialect can carry.
    pub bound_by: Option<Text>,
    /// The header `anthropic-beta`.
    pub betas: Option<String>,
}

/// A top-level field of the client's request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Extra {
    pub name: String,
    pub value: Json,
    /// The answer would be another without it.
    pub essential: bool,
}

impl Extras {
    pub(crate) fn passes(&self, name: &str, model: &Model) -> bool {
        self.dialect == model.dialect && model.quirks.passes.iter().any(|listed| listed == name)
    }

    pub(crate) fn check(&self, model: &Model) -> Result<(), Error> {
        if let Some(kind) = self.bound_by.as_ref().filter(|_| self.dialect != model.dialect) {
            let problem = format!(
                "a part of the conversation has the type `{:.64}`, which {} cannot read",
                kind.decode(),
                model.id
            );
            return Err(Error::invalid("model", problem));
        }
        match self.fields.iter().find(|field| field.essential && !self.passes(&field.name, model)) {
            Some(field) => {
                let way_out = "Leave it out, or choose a model of this dialect that lists it in `quirks.passes`";
                Err(Error::invalid(&field.name, format_args!("{} cannot honour it. {way_out}", model.id)))
            }
            None => Ok(()),
        }
    }

    /// The fields that the model gets.
    pub(crate) fn fit(&self, model: &Model, thinks: bool, warnings: &mut Warnings) -> Vec<&Extra> {
        let samples = match model.quirks.sampling.allowed {
            SamplingRule::Always => true,
            SamplingRule::UnlessThinking => !thinks,
            SamplingRule::Never => false,
        };
        if !self.include.is_empty() && !self.passes("include", model) {
            warnings.add(
                WarningReason::ParameterDropped,
                format!("`include` was left out: {} is not known to take it.", model.id),
            );
        }
        let passes = |Extra { name, .. }: &&Extra| {
            let passes = self.passes(name, model) && (samples || !SAMPLING.contains(&name.as_str()));
            if !passes {
                let message = format!("`{name:.64}` was left out: {} is not known to take it.", model.id);
                warnings.add(WarningReason::ParameterDropped, message);
            }
            passes
        };
        self.fields.iter().filter(passes).collect()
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
            Some(Dialect::OpenaiChat) => model.quirks.passes.iter().any(|listed| listed == field),
            _ => false,
        }
    }
}

impl HostedTool {
    /// Some tools that a provider defines, such as a shell, are still the caller's to run, and are called by name.
    pub fn declares(&self, name: &Text) -> bool {
        self.names().contains(name)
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
