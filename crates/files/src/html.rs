//! HTML to Markdown.

use std::sync::{Arc, Mutex};

use htmd::element_handler::{Context, HandlerResult, Handlers};
use htmd::node::Node;
use htmd::options::{BulletListMarker, NestingDepthLimit, Options};
use htmd::{Element, HtmlToMarkdown};

use crate::markdown::{self, MAX_CELLS, Rows, push_block};
use crate::note::Tally;
use crate::{Error, NoteKind};

const MAX_DEPTH: usize = 512;

/// What handlers, which can only return text, have to report.
#[derive(Default)]
struct Findings {
    notes: Tally,
    error: Option<Error>,
}

pub fn convert(html: &str, notes: &mut Tally) -> Result<String, Error> {
    let findings = Arc::new(Mutex::new(Findings::default()));
    let left_out = |kind: NoteKind| {
        let findings = Arc::clone(&findings);
        move |_: &dyn Handlers, element: &Element| -> Option<HandlerResult> {
            findings.lock().ok()?.notes.add(kind, 1);
            let description = element.node.attr("alt").filter(|alt| !alt.trim().is_empty())?;
            Some(markdown::image(Some(&description)).into())
        }
    };
    let table_findings = Arc::clone(&findings);
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        bare_pre_as_code_block: true,
        nesting_depth_limit: NestingDepthLimit::Error(MAX_DEPTH),
        ..Options::default()
    };
    let converted = HtmlToMarkdown::builder()
        .options(options)
        .scripting_enabled(false)
        .skip_tags(vec!["script", "style", "template"])
        .add_handler(vec!["img", "svg", "canvas"], left_out(NoteKind::Image))
        .add_handler(vec!["iframe", "object", "embed", "video", "audio"], left_out(NoteKind::EmbeddedObject))
        .add_handler(vec!["del", "s", "strike"], wrapped("~~", "~~"))
        .add_handler(vec!["a", "area"], link)
        .add_handler(vec!["sup"], wrapped("^", ""))
        .add_handler(vec!["input", "select"], |handlers: &dyn Handlers, element: &Element| {
            Some(format!(" [{}] ", answer(handlers, element)?).into())
        })
        .add_handler(vec!["table"], move |handlers: &dyn Handlers, element: &Element| {
            match table(handlers, element.node) {
                Ok(table) => Some(format!("\n\n{table}\n\n").into()),
                Err(error) => {
                    table_findings.lock().ok()?.error = Some(error);
                    None
                }
            }
        })
        .build()
        .convert(html)
        .map_err(|_| Error::TooLarge(format!("its elements nest more than {MAX_DEPTH} deep")))?;
    let found = findings.lock().map(|mut found| std::mem::take(&mut *found)).unwrap_or_default();
    *notes = found.notes;
    found.error.map_or(Ok(converted), Err)
}

/// A link around whole blocks cannot be written in Markdown, so its address follows them.
fn link(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let mut content = handlers.walk_children_content(element.node, element.context);
    let address = element.node.attr("href").map(|address| address.trim().to_owned()).unwrap_or_default();
    if content.trim().is_empty() && !address.is_empty() {
        content.extend(
            ["aria-label", "alt", "title"].iter().find_map(|name| Some(markdown::one_line(&element.node.attr(name)?))),
        );
    }
    let is_blocks = content.contains("\n\n");
    Some(
        if is_blocks {
            format!("{}\n\n{}\n\n", content.trim_end(), markdown::link("", &address))
        } else {
            markdown::link(&content, &address)
        }
        .into(),
    )
}

/// Marks text whose meaning changes without its styling: a struck price, an exponent.
fn wrapped(open: &'static str, close: &'static str) -> impl Fn(&dyn Handlers, &Element) -> Option<HandlerResult> {
    move |handlers, element| {
        let content = handlers.walk_children_content(element.node, element.context);
        Some(if content.trim().is_empty() { content } else { format!("{open}{content}{close}") }.into())
    }
}

/// What a form control shows. A list shows its chosen options, since all of them would read as if all were chosen.
fn answer(handlers: &dyn Handlers, element: &Element) -> Option<String> {
    let control = element.node;
    if control.tag_name() == Some("select") {
        let mut options = Vec::new();
        collect_options(handlers, control, &mut options);
        let chosen: Vec<_> = options.iter().filter(|(selected, _)| *selected).map(|(_, text)| text.as_str()).collect();
        let by_default = options.first().filter(|_| chosen.is_empty() && control.attr("multiple").is_none());
        return Some(by_default.map_or_else(|| chosen.join(", "), |(_, first)| first.clone()));
    }
    match control.attr("type").as_deref().unwrap_or_default().to_ascii_lowercase().as_str() {
        "hidden" | "password" => None,
        "checkbox" | "radio" => Some(if control.attr("checked").is_some() { "x" } else { " " }.to_owned()),
        _ => control.attr("value").map(|value| markdown::one_line(&value)).filter(|value| !value.is_empty()),
    }
}

fn collect_options(handlers: &dyn Handlers, parent: &Node, options: &mut Vec<(bool, String)>) {
    for child in parent.children().iter() {
        match child.tag_name() {
            Some("optgroup") => collect_options(handlers, &child, options),
            Some("option") => {
                let text = markdown::one_line(&handlers.walk_children_content(&child, Context::BLOCK));
                options.push((child.attr("selected").is_some(), text));
            }
            _ => {}
        }
    }
}

/// The library's own tables need header cells and ignore spans, which moves values under the wrong heading.
fn table(handlers: &dyn Handlers, table: &Node) -> Result<String, Error> {
    let content = |node: &Node| handlers.walk_children_content(node, Context::BLOCK);
    let mut out = String::new();
    let mut rows = Rows::new();
    let mut cells = 0;
    for section in table.children().iter() {
        if section.tag_name() == Some("caption") {
            push_block(&mut out, &content(&section));
        }
        // For each column, the first row that no cell from above reaches into.
        let mut free_from: Vec<usize> = Vec::new();
        for source in section.children().iter().filter(|node| node.tag_name() == Some("tr")) {
            let mut row = Vec::new();
            for cell in source.children().iter().filter(|node| matches!(node.tag_name(), Some("td" | "th"))) {
                while free_from.get(row.len()).is_some_and(|free| *free > rows.len()) {
                    row.push(String::new());
                }
                let span = |name| cell.attr(name).and_then(|span| span.trim().parse::<usize>().ok()).unwrap_or(1);
                let (start, end) = (row.len(), row.len() + span("colspan").clamp(1, 1000));
                if cells + end > MAX_CELLS {
                    return Err(markdown::too_many_cells());
                }
                row.push(content(&cell));
                row.resize(end, String::new());
                free_from.resize(free_from.len().max(end), 0);
                let height = Some(span("rowspan")).filter(|height| *height > 0).unwrap_or(usize::MAX);
                free_from[start..end].fill(rows.len().saturating_add(height));
            }
            cells += row.len();
            rows.push(row);
        }
    }
    // A table around other tables lays out the page; flattening the inner ones into cells would ruin them.
    if rows.iter().flatten().any(|cell| cell.contains("\n| --- |")) {
        rows.iter().flatten().for_each(|cell| push_block(&mut out, cell));
    } else {
        push_block(&mut out, &markdown::table(&rows)?);
    }
    Ok(out)
}
