//! Places prompt-cache marks.

use super::{Fitted, Piece, PieceKind};
use crate::catalog::CacheStyle;
use crate::{CacheMark, Caching, WarningReason, Warnings};

/// Counted over tools, system prompt and messages together.
const MAX_MARKS: usize = 4;

/// Keeps the caller's marks within the provider's rules. Where the caller set none, marks a tool loop's prefix.
pub(super) fn place_marks(fitted: &mut Fitted<'_>, caching: Caching, warnings: &mut Warnings) {
    let style = fitted.model.quirks.cache;
    let tools = fitted.tools.iter_mut().map(|tool| (style != CacheStyle::MessageMarks, &mut tool.cache));
    let system = fitted.system.iter_mut().map(|block| (true, &mut block.cache));
    let pieces = fitted.turns.iter_mut().flat_map(|turn| &mut turn.pieces);
    let markable = |piece: &Piece| match piece.kind {
        PieceKind::Text(_) => true,
        PieceKind::Reasoning(_) | PieceKind::Opaque => false,
        PieceKind::File(_) | PieceKind::Call(_) | PieceKind::Result(_) => style != CacheStyle::MessageMarks,
    };
    let pieces = pieces.map(|piece| (markable(piece), &mut piece.cache));
    let mut marks: Vec<_> = tools.chain(system).chain(pieces).filter(|(_, mark)| mark.is_some()).collect();

    let mut room = if style == CacheStyle::Implicit { 0 } else { MAX_MARKS };
    // The last marks cover the most.
    for (markable, mark) in marks.iter_mut().rev() {
        if *markable && room > 0 {
            room -= 1;
        } else {
            **mark = None;
            warnings.add(WarningReason::CacheMarkDropped, format!("{} cannot take every cache mark.", fitted.model.id));
        }
    }
    // A one-hour mark cannot follow a five-minute one.
    let may_be_long =
        |mark: Option<CacheMark>| !fitted.model.quirks.refuses_long_cache && mark != Some(CacheMark::FiveMinutes);
    let after_short = marks.iter_mut().map(|(_, mark)| mark).skip_while(|mark| may_be_long(***mark));
    for mark in after_short.filter(|mark| ***mark == Some(CacheMark::OneHour)) {
        **mark = Some(CacheMark::FiveMinutes);
        warnings.add(
            WarningReason::ParameterAdjusted,
            format!("{} cannot take a one-hour cache mark in that place, so it lasts five minutes.", fitted.model.id),
        );
    }
    if caching == Caching::Off || !marks.is_empty() || fitted.tools.is_empty() {
        return;
    }
    match style {
        CacheStyle::Implicit => {}
        CacheStyle::Automatic => fitted.cache_automatically = true,
        CacheStyle::Marks | CacheStyle::MessageMarks => {
            let last_tool = fitted.tools.last_mut().filter(|_| style == CacheStyle::Marks).map(|tool| &mut tool.cache);
            let preamble = fitted.system.last_mut().map(|block| &mut block.cache).or(last_tool);
            let pieces = fitted.turns.iter_mut().flat_map(|turn| &mut turn.pieces);
            let history = pieces.rev().find(|piece| markable(piece)).map(|piece| &mut piece.cache);
            preamble.into_iter().chain(history).for_each(|mark| *mark = Some(CacheMark::FiveMinutes));
        }
    }
}
