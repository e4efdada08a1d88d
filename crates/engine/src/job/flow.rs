//! Turns a flow's run into the request to a model that it stands for.

use toolgate_model::{FlowRun, Generate, Limits, Run, RunOptions, Variables};
use toolgate_wire::json::Text;
use toolgate_wire::{Error, Message, Prompt, Settings, ToolUse};

use super::render::Renderer;
use crate::Context;

pub(super) fn expand(
    FlowRun { name, version, entrypoint, override_model, additions, server_tools }: FlowRun,
    context: &Context,
    options: &mut RunOptions,
    template_values: Option<&Variables>,
    limits: &Limits,
    run: &mut Run,
) -> Result<Generate, Error> {
    run.flow = context.definitions.flows.contains_key(&name).then(|| name.clone());
    let (version, definition) =
        context.definitions.flow_for(&context.caller.key, &name, options.environment.as_deref(), version)?;
    run.version = Some(version);
    let entry = definition.entry(entrypoint.as_deref())?;
    let no_model =
        || Error::invalid("entrypoint", format!("the template `{}` has no model. Send `overrideModel`", entry.name));
    let model = override_model.or_else(|| entry.model.clone()).ok_or_else(no_model)?;
    options.on_tool_failure = options.on_tool_failure.or(entry.on_tool_failure);
    options.tool_search = options.tool_search.or(Some(entry.tool_search));
    options.max_tool_calls = options.max_tool_calls.or(entry.max_tool_calls);

    let mut renderer = Renderer::new(definition, template_values.unwrap_or(&options.variables), limits.body_bytes);
    let system = Text::from(renderer.render(entry.system_prompt.as_deref().unwrap_or_default())?);
    let opening = Text::from(renderer.render(&entry.template)?);
    renderer.finish()?;

    let prompt = Prompt {
        system: (!system.is_blank()).then(|| system.into()).into_iter().chain(additions.system).collect(),
        messages: (!opening.is_blank()).then(|| Message::user(opening)).into_iter().chain(additions.messages).collect(),
        response_schema: additions.response_schema.or_else(|| entry.response_schema.clone()),
        settings: overlay(entry.parameters.clone(), additions.settings),
        ..additions
    };
    let server_tools = entry.tools.iter().cloned().chain(server_tools).collect();
    Ok(Generate { model, fallbacks: entry.fallbacks.clone(), prompt, server_tools })
}

fn overlay(stored: Settings, asked: Settings) -> Settings {
    Settings {
        max_tokens: asked.max_tokens.or(stored.max_tokens),
        temperature: asked.temperature.or(stored.temperature),
        top_p: asked.top_p.or(stored.top_p),
        stop: if asked.stop.is_empty() { stored.stop } else { asked.stop },
        seed: asked.seed.or(stored.seed),
        reasoning: asked.reasoning.or(stored.reasoning),
        parallel_tool_calls: asked.parallel_tool_calls.or(stored.parallel_tool_calls),
        tool_use: if asked.tool_use == ToolUse::Auto { stored.tool_use } else { asked.tool_use },
        ..stored
    }
}
