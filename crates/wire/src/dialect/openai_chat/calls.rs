//! Decides which call a fragment belongs to. Hosts leave out, repeat or reuse each of `index`, `id` and `name`.

use std::collections::{BTreeMap, HashMap};
use std::mem;

use super::shapes::{Function, WireCall};
use crate::json::{Brackets, Json, Text, TextBuf, TextOr};
use crate::reply::{Assembler, PartId};

#[derive(Default)]
pub(super) struct Calls {
    calls: Vec<Call>,
    by_index: BTreeMap<i64, usize>,
    by_id: HashMap<Text, usize>,
}

#[derive(Default)]
struct Call {
    id: Option<Text>,
    /// Known once the name has come.
    opened: Option<(Text, PartId)>,
    /// The arguments that came before the name.
    early: TextBuf,
    extra_content: Option<Json>,
    brackets: Brackets,
    /// Its arguments are any text.
    is_custom: bool,
}

struct Fragment {
    index: Option<i64>,
    id: Option<Text>,
    name: Option<Text>,
    arguments: Text,
}

impl Calls {
    /// Adds a whole call, or if `streamed` a fragment of one. Returns the call's part once it has one.
    pub fn add(&mut self, wire: WireCall, streamed: bool, turn: &mut Assembler) -> Option<PartId> {
        // Snowflake puts an empty `custom` beside every function.
        let is_custom = wire.custom.is_some() && wire.function.is_none();
        let Function { name, arguments } = wire.function.or(wire.custom).unwrap_or_default();
        let fragment = Fragment {
            index: wire.index,
            // Mistral spells out a missing id.
            id: wire.id.filter(|id| !id.is_empty() && *id != "null"),
            name: name.filter(|name| !name.is_empty()),
            arguments: match arguments {
                Some(TextOr::Text(text)) => text,
                Some(TextOr::Other(object)) => object.stringify(),
                None => Text::EMPTY,
            },
        };
        let continued = streamed.then(|| self.continued_by(&fragment)).flatten();
        let Fragment { index, id, name, arguments } = fragment;
        if continued.is_none() && id.is_none() && name.is_none() && arguments.is_empty() {
            return None;
        }
        let position = continued.unwrap_or_else(|| {
            self.by_index.extend(index.map(|index| (index, self.calls.len())));
            self.calls.push(Call::default());
            self.calls.len() - 1
        });

        let call = &mut self.calls[position];
        if let (None, Some(id)) = (&call.id, id) {
            self.by_id.extend(streamed.then(|| (id.clone(), position)));
            call.id = Some(id);
        }
        call.is_custom |= is_custom;
        if streamed && !call.is_custom {
            call.brackets.scan(&arguments.decode());
        }
        call.extra_content = wire.extra_content.or(call.extra_content.take());
        call.extend(name, arguments, turn)
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub fn lack_a_name(&self) -> bool {
        self.calls.iter().any(|call| call.opened.is_none())
    }

    fn continued_by(&self, next: &Fragment) -> Option<usize> {
        let has_its_id = |position: &usize| next.id.is_some() && self.calls[*position].id == next.id;
        let current = match next.index {
            Some(index) => *self.by_index.get(&index)?,
            None => self.calls.len().checked_sub(1)?,
        };
        if next.index.is_some() && has_its_id(&current) {
            return Some(current);
        }
        let position = next.id.as_ref().and_then(|id| self.by_id.get(id)).copied().unwrap_or(current);
        let call = &self.calls[position];
        let other_id = next.id.is_some() && call.id.is_some() && call.id != next.id;
        let starts_another = match (&next.name, &call.opened) {
            (Some(name), Some((known, _))) => {
                other_id || name != known || (call.brackets.closed() && next.arguments.escaped().starts_with('{'))
            }
            // A few hosts make up an id for every fragment.
            _ => other_id && call.brackets.closed(),
        };
        (!starts_another).then_some(position)
    }
}

impl Call {
    fn extend(&mut self, name: Option<Text>, arguments: Text, turn: &mut Assembler) -> Option<PartId> {
        if let (None, Some(name)) = (&self.opened, name) {
            let part = turn.open_call(self.id.clone(), name.clone());
            if self.is_custom {
                turn.take_as_text(part);
            }
            turn.append(part, mem::take(&mut self.early).finish());
            self.opened = Some((name, part));
        }
        let Some((_, part)) = self.opened else {
            self.early.push(&arguments);
            return None;
        };
        turn.append(part, arguments);
        if let Some(extra) = self.extra_content.take() {
            turn.set_state(part, Json::object(|state| _ = state.field("extra_content", extra)));
        }
        Some(part)
    }
}
