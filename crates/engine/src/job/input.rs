//! What the record keeps of a request.

use toolgate_model::Run;
use toolgate_wire::json::Text;
use toolgate_wire::{Message, Part, Prompt};

const MAX_INPUT_BYTES: usize = 256 << 10;

/// Keeps what is new since the model last spoke, so that the log of a long conversation grows in step with it.
/// Files are still whole afterwards, and are counted as the digests that they become.
pub(super) fn record_input(run: &mut Run, prompt: &Prompt, is_flow: bool) {
    let mut room = MAX_INPUT_BYTES;
    // A flow's prompt was made here, so the caller has no other way to see it.
    if let Some(system) = prompt.system.first().filter(|_| is_flow) {
        let kept = shortened(&system.text, room / 2);
        run.input_truncated = kept.escaped().len() < system.text.escaped().len();
        room -= kept.escaped().len();
        run.system_prompt = Some(kept);
    }
    let last_turn = prompt.messages.iter().rposition(Message::is_from_model);
    let opening = prompt.messages.first().filter(|first| is_flow && last_turn.is_some() && !first.is_from_model());
    let news = &prompt.messages[last_turn.map_or(0, |position| position + 1)..];
    // Most often there is one, and a first `push` would make room for four.
    run.input.reserve_exact(1);
    for message in opening.into_iter().chain(news) {
        let kept = message.clone();
        let size =
            kept.text_size() + kept.documents().iter().map(|document| document.label().len() + 192).sum::<usize>();
        let Some(left) = room.checked_sub(size) else {
            run.input_truncated = true;
            run.input.extend(cut(kept, size - room));
            return;
        };
        room = left;
        run.input.push(kept);
    }
}

/// The message with `excess` bytes less of its text, if it has that many.
fn cut(mut message: Message, excess: usize) -> Option<Message> {
    let text = match &mut message.part {
        Part::System(text) | Part::User { text, .. } => text,
        Part::Result(result) => &mut result.content,
        _ => return None,
    };
    *text = shortened(text, text.escaped().len().checked_sub(excess)?);
    Some(message)
}

fn shortened(text: &Text, max_bytes: usize) -> Text {
    if text.escaped().len() <= max_bytes {
        return text.clone();
    }
    let plain = text.decode();
    let mut used = 0;
    let overflow = plain.find(|c: char| {
        used += match c {
            '"' | '\\' | '\n' | '\r' | '\t' => 2,
            ..' ' => 6,
            _ => c.len_utf8(),
        };
        used > max_bytes
    });
    plain[..overflow.unwrap_or(plain.len())].into()
}
