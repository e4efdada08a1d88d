//! Content controls, and tick boxes that were drawn as shapes.

use roxmltree::Node;

use crate::office::Relations;
use crate::office::xml::{self, Element};
use crate::symbols::{is_tick, tick_box};

const UNITS_A_POINT: usize = 12_700;
/// The side of a tick box, in points.
const BOX_SIDES: std::ops::RangeInclusive<f64> = 5.0..=26.0;

/// What the control around a run says of it.
#[derive(Clone, Copy, Default)]
pub struct Control {
    pub is_prompt: bool,
    /// A tick box may be drawn with any two characters, so its state is taken from the control.
    pub tick: Option<char>,
}

impl Control {
    pub fn of(control: Node) -> Self {
        let Some(properties) = control.child("sdtPr") else { return Self::default() };
        let tick = properties.child("checkbox").map(|state| tick_box(state.is_on("checked")));
        Self { is_prompt: tick.is_none() && properties.is_on("showingPlcHdr"), tick }
    }
}

/// The answer in a control that a program filled in without writing its text.
pub fn unwritten_answer(control: Node) -> Option<String> {
    if control.descendants().any(|node| matches!(node.name(), "t" | "sym")) {
        return None;
    }
    let properties = control.child("sdtPr")?;
    if let Some(list) = properties.child("dropDownList").or_else(|| properties.child("comboBox")) {
        let value = list.attr("lastValue")?;
        let item = list.children_named("listItem").find(|item| item.attr("value") == Some(value));
        return Some(item.and_then(|item| item.attr("displayText")).unwrap_or(value).to_owned());
    }
    let date = properties.child("date").and_then(|date| date.attr("fullDate")?.get(..10));
    date.map(str::to_owned).or(Control::of(control).tick.map(String::from))
}

/// A small square or circle: empty, blacked in, or with a tick in it.
pub fn drawn_box(drawing: Node) -> Option<char> {
    let (width, height, fill) = if let Some(shape) = drawing.descendant("wsp") {
        let style = shape.child("spPr")?;
        let extent = drawing.descendant("extent")?;
        let side = |name| Some(extent.number(name)? as f64 / UNITS_A_POINT as f64);
        let is_plain =
            matches!(style.child("prstGeom")?.attr("prst")?, "rect" | "roundRect" | "ellipse" | "flowChartProcess");
        let has_border = style.child("ln").is_none_or(|line| line.child("noFill").is_none());
        let fill = style.child("solidFill").and_then(|fill| fill.first_element_child()?.attr("val"));
        (side("cx").filter(|_| is_plain && has_border)?, side("cy")?, fill)
    } else {
        let shape = drawing.children().find(|shape| matches!(shape.name(), "rect" | "roundrect" | "oval"))?;
        let side = |name: &str| {
            shape
                .attr("style")?
                .split(';')
                .find_map(|rule| rule.trim().strip_prefix(name)?.strip_suffix("pt")?.parse().ok())
        };
        (side("width:")?, side("height:")?, shape.attr("fillcolor"))
    };
    let text = xml::plain_text(drawing, &Relations::default());
    let is_square = BOX_SIDES.contains(&width) && (0.6..1.6).contains(&(height / width));
    let is_black = fill.is_some_and(|fill| {
        ["000000", "#000000", "black", "tx1", "dk1", "windowText"].iter().any(|black| fill.starts_with(black))
    });
    let has_more = drawing.descendants().any(|node| matches!(node.name(), "blip" | "imagedata" | "wgp" | "sym"));
    (is_square && !has_more && text.chars().all(is_tick)).then(|| tick_box(is_black || !text.is_empty()))
}
