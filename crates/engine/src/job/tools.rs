//! Finds the stored tools that a request names, and offers them or a search over them.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use toolgate_model::definitions::{ToolDefinition, is_pattern};
use toolgate_wire::{Error, Prompt, Reason, ToolUse};

use crate::Context;
use crate::builtin::Builtin;

pub(crate) type StoredTools = HashMap<String, Arc<ToolDefinition>>;

/// A pattern stands for those of its tools that the key may use. Returns the built-in tools that are offered too.
pub(super) fn offer(
    entries: &[String],
    by_search: bool,
    context: &Context,
    prompt: &mut Prompt,
) -> Result<(StoredTools, Vec<Builtin>), Error> {
    let (key, mut tools) = (&context.caller.key, HashMap::new());
    for entry in entries {
        let mut allowed =
            context.definitions.tools_matching(entry).filter(|tool| key.check_tool(&tool.name).is_ok()).peekable();
        if allowed.peek().is_none() {
            return Err(unmatched(entry, context));
        }
        for tool in allowed {
            let is_forced =
                matches!(&prompt.settings.tool_use, ToolUse::Use(forced) if forced.name == tool.name.as_str());
            if tools.insert(tool.name.clone(), tool.clone()).is_none() && (!by_search || is_forced) {
                prompt.tools.push(tool.declaration());
            }
        }
    }
    if !by_search || tools.is_empty() {
        return Ok((tools, Vec::new()));
    }
    // Such a pair would otherwise be refused only once the stored tool had been found.
    let search = Builtin::SearchTools.tool();
    let is_forced = |name: &str| matches!(&prompt.settings.tool_use, ToolUse::Use(forced) if forced.name == name);
    let names = prompt.tools.iter().map(|tool| tool.name.decode()).filter(|name| !is_forced(name));
    if let Some(name) = names.chain([search.name.as_str().into()]).find(|name| tools.contains_key(&**name)) {
        return Err(Error::invalid("tools", format!("two tools are named `{name}`")));
    }
    prompt.tools.push(search.declaration());
    Ok((tools, vec![Builtin::SearchTools]))
}

fn unmatched(entry: &str, context: &Context) -> Error {
    let missing = match context.definitions.tool(entry) {
        Err(missing) if !is_pattern(entry) => missing.message,
        _ => format!("No tool that this key may use matches `{entry}`."),
    };
    context.caller.key.check_tool(entry).err().unwrap_or_else(|| Error::new(Reason::ToolUnknown, missing))
}
