//! Forwards a client's own request to a model of its dialect.
//!
//! All is copied, known to the gateway or not. What the model would refuse is changed, and what the gateway adds is
//! added. Those parts are written by the dialect's usual encoder, in a request of their own, and taken out of that.

mod history;
mod segments;
mod settings;
mod tools;

use bytes::Bytes;

use super::choice::{Offer, Plan};
use super::names::Names;
use super::{Ask, Checks, Fitted, Thinking, expected_in_text, pair, turns};
use crate::catalog::Model;
use crate::dialect::Dialect;
use crate::json::writer::Encode;
use crate::json::{self, Json, Members};
use crate::reply::Restore;
use crate::{Error, Original, Outgoing, Part, Prompt, Warnings};

/// What every part of forwarding looks at.
struct Forward<'a> {
    prompt: &'a Prompt,
    original: &'a Original,
    model: &'a Model,
    ask: &'a Ask,
}

/// Whether the model's host has all that the request uses, so that it is worth reaching in the client's dialect.
pub(crate) fn suits(prompt: &Prompt, original: &Original, model: &Model) -> bool {
    original.forwards_request
        && original.is_for(model)
        && !model.quirks.tools.emulated
        && !(original.notes.is_extended && model.quirks.forward.functions_only)
        && prompt.tools.len() >= original.notes.tool_count
        && prompt.system.len() == original.notes.system_blocks
}

/// Whether the model would have to stop thinking to take the prompt's tools.
pub(crate) fn tools_bar_thinking(prompt: &Prompt, model: &Model) -> bool {
    let quirks = &model.quirks.thinking;
    let yields = quirks.yields_to_tools && prompt.settings.reasoning.is_none();
    quirks.bars_tools && !yields && !prompt.tools.is_empty() && Thinking::wanted(&prompt.settings, model)
}

/// `None` if so much would have to change that the request is translated instead.
pub(crate) fn forward(
    prompt: &Prompt,
    model: &Model,
    ask: &Ask,
    warnings: &mut Warnings,
) -> Result<Option<(Outgoing, Restore, Checks)>, Error> {
    let Some(original) = prompt.extras.original.as_deref().filter(|it| suits(prompt, it, model)) else {
        return Ok(None);
    };
    let forward = Forward { prompt, original, model, ask };
    let mut body: Members =
        original.body.parse().map_err(|cause| Error::invalid("body", format_args!("it cannot be read: {cause}")))?;
    let plan = Plan::new(prompt, model, ask.insist, false);
    let mut names = Names::new(prompt, model.quirks.tools.names, &original.notes.spellings);
    let withholds_tools = prompt.offered_tools().next().is_some() && !matches!(plan.offer, Offer::All);
    if ask.insist || withholds_tools || forward.refuses_format(&body) || forward.refuses_system() {
        return Ok(None);
    }
    let Some(schemas) = forward.refused_schemas(&names) else { return Ok(None) };

    let mut additions = Fitted::empty(model, &prompt.extras, ask);
    additions.tools = forward.stored_tools(&mut names, warnings)?;
    additions.has_tools = prompt.offered_tools().next().is_some() || !prompt.hosted_tools.is_empty();
    additions.choice = plan.choice(&names);
    let changes = forward.fit_settings(&mut body, &mut additions, warnings)?;
    let (mut request, written) = forward.encode(&additions);

    let nudge = plan.nudge(prompt, &names);
    let history = forward.history(&mut body, &pair(&prompt.messages)?, &names, nudge, warnings)?;
    changes.iter().for_each(|path| _ = body.put(path, written.get(path)));
    forward.address(&mut body, &written, history.has_rewritten_thinking);
    forward.fit_tools(&mut body, &written, &additions, &schemas, warnings);
    forward.mark_cache(&mut body);
    forward.set_headers(&mut request, &body);
    let mut bytes = Vec::new();
    body.encode(&mut bytes);
    request.body = Bytes::from(bytes);

    let in_text = expected_in_text(prompt, model, &names);
    let mut restore = Restore {
        issuer: model.issuer.clone(),
        preface: history.last_words.filter(|_| model.quirks.thinking.bound_to_prefix),
        tools: names.into_originals(),
        stops: std::mem::take(&mut additions.sampling.emulated_stops),
        spellings: original.notes.spellings.clone(),
        in_text,
        ..Restore::default()
    };
    restore.forwards = original.forwards_reply && restore.changes_nothing();
    if !restore.forwards {
        restore.taken_ids = turns::call_ids(&prompt.messages);
    }
    let trusts_schema =
        model.capabilities.structured_output && (!additions.has_tools || model.quirks.output.with_tools);
    let hold_back = plan.unenforced || (prompt.response_schema.is_some() && !trusts_schema);
    Ok(Some((request, restore, Checks { hold_back, forbid_calls: plan.forbids_calls, schema_deferred: false })))
}

impl Forward<'_> {
    fn dialect(&self) -> Dialect {
        self.original.dialect
    }

    /// The request that the dialect's encoder makes of `fitted`, and the members of its body.
    fn encode(&self, fitted: &Fitted<'_>) -> (Outgoing, Members) {
        let request = self.dialect().upstream().encode(fitted);
        let members = request.body.clone().try_into().ok().and_then(|body| json::parse(&body).ok());
        (request, members.unwrap_or_default())
    }

    /// Whether the answer's schema has to be adapted, or given in the prompt.
    fn refuses_format(&self, body: &Members) -> bool {
        let Self { prompt, model, .. } = self;
        let Some(schema) = &prompt.response_schema else { return false };
        let has_schema = ["response_format.json_schema", "text.format.schema", "output_config.format", "output_format"];
        let mut sent = has_schema.into_iter().filter(|path| body.get(path).is_some());
        // A host that is not known to enforce a schema has had its chance, if the gateway is asking for a repair.
        let is_repair =
            prompt.messages.last().is_some_and(|it| it.item.is_none() && matches!(it.part, Part::User { .. }));
        let is_enforced = self.dialect() == Dialect::Anthropic
            || ["response_format.json_schema.strict", "text.format.strict"]
                .iter()
                .any(|path| body.get(path).is_some_and(|strict| strict.as_str() == "true"));
        let is_adapted = || {
            let adapted = crate::schema::for_output(schema, &model.quirks.schemas);
            let essence = |schema: &Json| {
                let mut schema = schema.parse::<serde_json::Value>().ok()?;
                if !model.quirks.schemas.refuses_identifiers {
                    schema.as_object_mut()?.remove("$schema");
                }
                Some(schema)
            };
            adapted.is_none_or(|it| !it.strict || (it.json != *schema && essence(&it.json) != essence(schema)))
        };
        sent.any(|path| model.quirks.refuses(path))
            || (is_repair && !model.capabilities.structured_output)
            || (model.quirks.forward.refuses_format_with_tools && !prompt.tools.is_empty())
            || (model.quirks.forward.strict && model.capabilities.structured_output && is_enforced && is_adapted())
    }

    /// Whether the system messages that open the conversation have to be joined, or moved.
    fn refuses_system(&self) -> bool {
        let allowed = usize::from(self.dialect() != Dialect::Anthropic);
        self.model.quirks.forward.refuses_system_turns && self.original.notes.system_items > allowed
    }
}
