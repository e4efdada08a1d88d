//! Spreads conversations over the members of a pool, and keeps each on its own.
//!
//! This is rendezvous hashing: every node gives a conversation the same order with nothing stored, and adding or removing a
//! member moves only that member's conversations.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Part, Prompt};

/// What stays the same from a conversation's first request to its last.
#[derive(Clone, Copy, Debug)]
pub struct Affinity(pub u64);

impl Affinity {
    /// From what the user said before the model first spoke. The system prompt counts only if that is nothing, because
    /// apps rewrite it between turns.
    pub fn of(prompt: &Prompt) -> Self {
        let opening = prompt.messages.iter().map_while(|message| match &message.part {
            Part::User { text, .. } => Some(Some(text)),
            Part::System(_) => Some(None),
            _ => None,
        });
        let mut texts = opening.flatten().filter(|text| !text.is_empty()).peekable();
        let system = if texts.peek().is_none() { &prompt.system[..] } else { &[] };
        let system = system.iter().map(|instruction| &instruction.text);
        // Decoded, because a client may escape the same text differently when it sends it again.
        Self(texts.chain(system).fold(0, |seed, text| xxh3_64_with_seed(text.decode().as_bytes(), seed)))
    }

    /// The members' positions, the conversation's own member first. Each is first for its weight's share of conversations.
    pub fn order<'a>(self, members: impl IntoIterator<Item = (&'a str, f64)>) -> Vec<usize> {
        let score = |(name, weight): (&str, f64)| {
            let between_0_and_1 = ((xxh3_64_with_seed(name.as_bytes(), self.0) >> 12) as f64 + 0.5) / 2f64.powi(52);
            weight / -between_0_and_1.ln()
        };
        let mut scored: Vec<_> = members.into_iter().map(score).enumerate().collect();
        scored.sort_by(|a, b| b.1.total_cmp(&a.1));
        scored.into_iter().map(|(position, _)| position).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_are_shares_and_a_removal_moves_only_that_members_conversations() {
        let members = [("east", 3.0), ("west", 1.0), ("spare", 0.0), ("north", 4.0)];
        let mut firsts = [0_u32; 4];
        for conversation in (0..8000).map(Affinity) {
            let first = conversation.order(members)[0];
            firsts[first] += 1;
            assert!(first == 3 || conversation.order(members[..3].iter().copied())[0] == first);
        }
        assert!(firsts.iter().zip([3000, 1000, 0, 4000]).all(|(got, due)| got.abs_diff(due) <= due / 10), "{firsts:?}");
    }
}
