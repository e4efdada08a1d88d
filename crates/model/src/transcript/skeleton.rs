//! A provider request's body, with references in place of the texts that the transcript has already.
//!
//! Texts go to a provider byte for byte, so this needs to know no dialect. A text that is not found stays in the
//! skeleton, which is then larger but still right.

use std::io::Write;
use std::ops::Range;

use memchr::memmem;
use toolgate_wire::json::Text;
use toolgate_wire::{Message, Prompt, Source};

use super::chain::Hasher;
use super::{Content, main_text};

/// Each encloses the position of a message or of a system block. JSON holds neither unescaped.
const MESSAGE: char = '\u{8}';
const SYSTEM: char = '\u{c}';
const FILE: &str = "(a file, which the log does not keep)";
/// A text is searched for by this much of its start. A shorter one must be a whole string.
const PREFIX_BYTES: usize = 24;
/// How far behind one message the next is expected. It doubles with each that is not found.
const FIRST_WINDOW: usize = 1024;
/// Cache marks move with each turn, so this many of the last messages do not look the same in the next request.
const RECENT_MESSAGES: usize = 4;
const HISTORY_FIELDS: [&str; 3] = ["\"messages\":", "\"contents\":", "\"input\":"];
const TOOLS_FIELD: &str = "\"tools\":";
/// These hold the credentials with which a provider calls an MCP server.
const FIELDS_WITH_SECRETS: [&str; 2] = ["\"mcp_servers\"", "\"server_label\""];

enum Found {
    Message(usize),
    /// The name of a call whose arguments were respelled. It stays, and marks the call's place.
    Name,
    System(usize),
    File,
}

pub(super) struct Skeleton {
    bytes: Vec<u8>,
    /// Where the list of messages starts, and where each message that was found ends.
    history: usize,
    ends: Vec<usize>,
}

impl Skeleton {
    /// `None` if it would hold a file or a credential.
    pub fn of<'a>(
        body: &[u8],
        system: &[Text],
        messages: impl Iterator<Item = &'a Message>,
        sent: &Prompt,
    ) -> Option<Self> {
        let mut search = Search { body, effort: 16 * body.len() + (64 << 10) };
        let mut found = search.files(sent)?;
        let mut from = 0;
        for (position, block) in system.iter().enumerate() {
            if let Some(place) = search.text(block.escaped(), from, body.len()) {
                from = place.end;
                found.push((place, Found::System(position)));
            }
        }
        let history = HISTORY_FIELDS.iter().find_map(|field| memmem::find(body, field.as_bytes())).unwrap_or(0);
        search.messages(messages, history, &mut found);
        found.sort_by_key(|(place, _)| place.start);

        let (mut skeleton, mut copied) = (Self { bytes: Vec::with_capacity(1024), history: 0, ends: Vec::new() }, 0);
        for (place, what) in found {
            if place.end <= copied || (place.start < copied && !matches!(what, Found::File)) {
                continue;
            }
            let out = &mut skeleton.bytes;
            if (copied..=place.start).contains(&history) {
                skeleton.history = out.len() + history - copied;
            }
            out.extend_from_slice(&body[copied..place.start.max(copied)]);
            _ = match what {
                Found::Message(position) => write!(out, "{MESSAGE}{position}{MESSAGE}"),
                Found::System(position) => write!(out, "{SYSTEM}{position}{SYSTEM}"),
                Found::Name => out.write_all(&body[place.clone()]),
                Found::File => out.write_all(FILE.as_bytes()),
            };
            if matches!(what, Found::Message(_) | Found::Name) {
                skeleton.ends.push(out.len());
            }
            copied = place.end;
        }
        skeleton.bytes.extend_from_slice(&body[copied..]);
        FIELDS_WITH_SECRETS
            .iter()
            .all(|field| memmem::find(&skeleton.bytes, field.as_bytes()).is_none())
            .then_some(skeleton)
    }

    /// Cuts it where the parts that the next request repeats begin and end: the tools, and the earlier messages.
    pub fn pieces(&self, hasher: &mut Hasher) -> Vec<Content> {
        let Self { bytes, history, ends } = self;
        let tools_in = |part: Range<usize>| {
            memmem::find(&bytes[part.clone()], TOOLS_FIELD.as_bytes()).map_or(part.end, |found| part.start + found)
        };
        let last = ends.last().copied().unwrap_or(*history);
        // The first message is left out of the earlier ones, because a flow may render it anew for each turn.
        let first = ends.first().copied().unwrap_or(*history);
        let earlier = ends.get(1..ends.len().saturating_sub(RECENT_MESSAGES)).unwrap_or_default();
        let (recent, cuts) = earlier.split_last().map_or((first, &[][..]), |(recent, cuts)| (*recent, cuts));
        let cuts: Vec<_> = cuts.iter().map(|cut| cut - first).collect();

        let offsets = [0, tools_in(0..*history), *history, first, recent, tools_in(last..bytes.len()), bytes.len()];
        let mut pieces = Vec::with_capacity(4);
        for part in offsets.windows(2).map(|pair| pair[0]..pair[1]).filter(|part| !part.is_empty()) {
            let cuts = if part == (first..recent) { &cuts[..] } else { &[] };
            match (hasher.bytes(&bytes[part], cuts), pieces.last_mut()) {
                (Content::Inline(more), Some(Content::Inline(text))) => text.push_str(&more),
                (piece, _) => pieces.push(piece),
            }
        }
        pieces
    }
}

/// The body that a skeleton was made from, but for its files.
pub(super) fn fill(skeleton: &str, system: &[Text], messages: &[&Message]) -> Option<String> {
    let (mut body, mut rest) = (String::new(), skeleton);
    while let Some(start) = rest.find([MESSAGE, SYSTEM]) {
        let mark = char::from(rest.as_bytes()[start]);
        let (position, after) = rest[start + 1..].split_once(mark)?;
        let position: usize = position.parse().ok()?;
        let text = if mark == SYSTEM { system.get(position)? } else { main_text(messages.get(position)?)? };
        body.extend([&rest[..start], text.escaped()]);
        rest = after;
    }
    Some(body + rest)
}

struct Search<'a> {
    body: &'a [u8],
    /// How many more bytes may be read in vain. It keeps the time linear, whatever the texts are.
    effort: usize,
}

impl Search<'_> {
    /// `None` unless each is found.
    fn files(&mut self, sent: &Prompt) -> Option<Vec<(Range<usize>, Found)>> {
        let (mut found, mut from) = (Vec::with_capacity(sent.messages.len() + 2), 0);
        for document in sent.messages.iter().flat_map(Message::documents) {
            let file = match &document.source {
                Source::Base64(data) | Source::Text(data) if !data.is_empty() => data.escaped(),
                Source::Url(url) => url,
                _ => continue,
            };
            let end = self.body.len();
            let place = self.find(file, from, end, false).or_else(|| self.find(file, 0, end, false))?;
            from = place.end;
            found.push((place, Found::File));
        }
        Some(found)
    }

    fn messages<'m>(
        &mut self,
        messages: impl Iterator<Item = &'m Message>,
        mut from: usize,
        found: &mut Vec<(Range<usize>, Found)>,
    ) {
        let mut window = self.body.len();
        for (position, message) in messages.enumerate() {
            let text = main_text(message).map_or("", Text::escaped);
            let place = self.text(text, from, window).map(|place| (place, Found::Message(position)));
            match place.or_else(|| Some((self.text(message.call()?.name.escaped(), from, window)?, Found::Name))) {
                Some((place, what)) => {
                    (from, window) =
                        (place.end, FIRST_WINDOW + if matches!(what, Found::Name) { text.len() } else { 0 });
                    found.push((place, what));
                }
                None => window = window.saturating_mul(2),
            }
            // What stands between this text and the next may be as long as the rest of the message.
            window = match message.documents() {
                [] => window.saturating_add(message.text_size() - text.len()),
                _ => self.body.len(),
            };
        }
    }

    fn text(&mut self, text: &str, from: usize, window: usize) -> Option<Range<usize>> {
        self.find(text, from, window, text.len() < PREFIX_BYTES)
    }

    /// The first place of `text` that starts at most `window` bytes after `from`.
    fn find(&mut self, text: &str, from: usize, window: usize, is_whole_string: bool) -> Option<Range<usize>> {
        let (body, text) = (self.body, text.as_bytes());
        if text.is_empty() || self.effort == 0 {
            return None;
        }
        let prefix = &text[..text.len().min(PREFIX_BYTES)];
        let area = &body[from..body.len().min(from.saturating_add(window).saturating_add(prefix.len()))];
        for start in memmem::find_iter(area, prefix).map(|offset| from + offset) {
            let place = start..start + text.len();
            let is_quoted = || body[..start].ends_with(b"\"") && body[place.end..].starts_with(b"\"");
            if body[start..].starts_with(text) && (!is_whole_string || is_quoted()) {
                self.effort = self.effort.saturating_sub(start - from);
                return Some(place);
            }
            self.effort = self.effort.saturating_sub(text.len().max(PREFIX_BYTES));
            if self.effort == 0 {
                return None;
            }
        }
        self.effort = self.effort.saturating_sub(area.len());
        None
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};
    use serde_json::json;

    use super::*;

    fn joined(pieces: &[Content]) -> String {
        let text = |piece: &Content| match piece {
            Content::Inline(text) => text.clone(),
            Content::Shared(chain) => {
                let items = (0..chain.ids.len()).flat_map(|item| chain.body(item..item + 1));
                String::from_utf8_lossy(&items.collect::<Vec<_>>()).into_owned()
            }
        };
        pieces.iter().map(text).collect()
    }

    #[test]
    fn any_body_comes_back_byte_for_byte() {
        const WORDS: [&str; 8] =
            ["a", "é\"", "\"messages\":", "tools", "user", "\n\u{8}1\u{8}", "all work and no play ", ""];
        let mut random = StdRng::seed_from_u64(20);
        for _ in 0..300 {
            let mut text =
                || (0..random.random_range(0..9)).map(|_| WORDS[random.random_range(0..8)]).collect::<String>();
            let texts: Vec<String> = (0..30).map(|_| text()).collect();
            let system: Vec<Text> = texts[..2].iter().map(|text| text.as_str().into()).collect();
            let messages: Vec<_> = texts[2..].iter().map(|text| Message::user(text.as_str())).collect();
            let sent: Vec<_> =
                texts.iter().filter(|_| random.random_bool(0.8)).map(|text| json!({"user": text})).collect();
            let body = match random.random_range(0..3) {
                0 => json!({"tools": texts[3], "system": texts[..2], "messages": sent}),
                1 => json!({"contents": sent, "tools": texts[3], "system": texts[..2]}),
                _ => json!({"before": sent, "input": texts[5]}),
            };
            let body = body.to_string();
            let skeleton = Skeleton::of(body.as_bytes(), &system, messages.iter(), &Prompt::default());
            let pieces = skeleton.map(|it| it.pieces(&mut Hasher::new(Arc::new([7; 192]), "key"))).unwrap_or_default();
            assert_eq!(fill(&joined(&pieces), &system, &messages.iter().collect::<Vec<_>>()), Some(body));
        }
    }

    #[test]
    fn a_request_with_an_mcp_servers_token_is_not_kept() {
        let body = br#"{"messages":[],"mcp_servers":[{"authorization_token":"secret"}]}"#;
        assert!(Skeleton::of(body, &[], [].iter(), &Prompt::default()).is_none());
    }
}
