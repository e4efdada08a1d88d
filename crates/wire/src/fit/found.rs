//! Declares a tool that a search found at the point of that search, where the provider has a way to.
//!
//! The list of tools opens the prompt, so adding to it would void the prompt cache and any thinking bound to it.

use super::{Choice, Fitted, FittedTool, PieceKind};

/// Moves such tools from `fitted.tools` to the result that found them.
pub(super) fn declare_in_place(fitted: &mut Fitted<'_>) {
    if !fitted.model.quirks.tools.declares_late || fitted.tools.iter().all(|tool| tool.found_by.is_none()) {
        return;
    }
    for piece in fitted.turns.iter_mut().flat_map(|turn| &mut turn.pieces) {
        let PieceKind::Result(result) = &mut piece.kind else { continue };
        // Only a tool in the list can be chosen by name.
        let is_chosen = |tool: &FittedTool| matches!(&fitted.choice, Choice::Named(name) if *name == tool.name);
        let found = fitted.tools.extract_if(.., |tool| tool.found_by.as_ref() == Some(&result.id) && !is_chosen(tool));
        result.found = found.collect();
    }
}

impl Fitted<'_> {
    pub fn found_tools(&self) -> impl Iterator<Item = &FittedTool> {
        self.turns.iter().flat_map(|turn| &turn.pieces).flat_map(|piece| match &piece.kind {
            PieceKind::Result(result) => &result.found[..],
            _ => &[],
        })
    }
}
