//! The ways in which open models' chat templates write a call.
//!
//! The libraries for this bring a runtime, or a parser of Python, and none tells a call from a quotation of one.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::arguments::{Arguments, Raw, Written};
use super::{Match, starts};
use crate::json::{Json, Text, TextOr};

/// How far past its start a call must be recognisable. It bounds what a stream holds back for a mere possibility.
const WINDOW: usize = 256;

type Form = for<'a> fn(&mut Cursor<'a>) -> Option<Vec<Written<'a>>>;

/// Each marker, with the reader of what follows it.
const FORMS: [(&str, Form); 12] = [
    ("<tool_call>", tagged),
    ("<function=", |text| Some(vec![function(text)?])),
    ("<|python_tag|>", bare),
    ("[TOOL_CALLS]", mistral),
    ("<｜tool▁calls▁begin｜>", deepseek),
    ("<｜DSML｜function_calls>", |text| dsml(text, "</｜DSML｜function_calls>")),
    ("<｜DSML｜tool_calls>", |text| dsml(text, "</｜DSML｜tool_calls>")),
    ("<|tool_calls_section_begin|>", kimi),
    ("<|start|>assistant<|channel|>commentary", harmony),
    ("<|start|>assistant to=", |text| Some(vec![harmony_call(text)?])),
    ("<|channel|>commentary", harmony),
    ("<|channel|>analysis to=", |text| Some(vec![harmony_call(text)?])),
];

/// Whether a call starts here. JSON with no marker is one only at the start of the answer.
pub(super) fn opens(text: &str, tools: &[(Text, Json)], at_start: bool) -> Match {
    let window = &text[..text.floor_char_boundary(WINDOW)];
    let names = |text: &str| tools.iter().map(|(name, _)| starts(text, &name.decode())).max().unwrap_or(Match::No);
    let marked = FORMS.iter().map(|(marker, _)| {
        let Some(after) = window.strip_prefix(marker) else { return starts(window, marker) };
        let spaced = after.trim_start_matches(' ');
        match spaced.chars().next() {
            None => Match::Maybe,
            Some('{' | '[' | '<' | '\n' | '\r') => Match::Yes,
            Some(first) if spaced == after && (first.is_alphanumeric() || first == '_') => Match::Yes,
            // Anything else makes it the subject of a sentence.
            Some(_) => names(spaced).max(starts(spaced, "to=")),
        }
    });
    let unmarked = (at_start && window.starts_with(['{', '['])).then(|| {
        let packed: String = window.split_whitespace().collect();
        let object = packed.strip_prefix('[').unwrap_or(&packed);
        let heads = [r#"{"name":""#, r#"{"type":"function","name":""#, r#"{"type":"function","function":{"name":""#];
        heads.map(|head| object.strip_prefix(head).map_or_else(|| starts(object, head), names))
    });
    // Very small models put the tool's name, or the tag that listed the tools, in place of `tool_call`.
    let renamed = window.strip_prefix('<').into_iter().flat_map(|after| {
        tools.iter().map(|(name, _)| name.decode()).chain(["tools".into()]).map(move |tag| {
            let Some(rest) = after.strip_prefix(&*tag) else { return starts(after, &tag) };
            rest.strip_prefix('>').map_or_else(|| starts(rest, ">"), |rest| starts(rest.trim_start(), "{"))
        })
    });
    match marked.chain(renamed).chain(unmarked.into_iter().flatten()).max() {
        Some(Match::Maybe) if window.len() < text.len() => Match::No,
        found => found.filter(|_| !tools.is_empty()).unwrap_or(Match::No),
    }
}

/// What is written at the start of `text`, and the text after it. Nothing, if it is a marker with no readable call.
pub(super) fn read(text: &str) -> Option<(Vec<Written<'_>>, &str)> {
    let marked = FORMS.iter().find_map(|(marker, form)| Some((text.strip_prefix(marker)?, *form)));
    let Some((rest, form)) = marked.or_else(|| Some((text.strip_prefix('<')?, renamed as Form))) else {
        // Unmarked JSON is a call only if there is nothing else. Otherwise it is an ordinary answer, with no calls.
        let mut cursor = Cursor(text);
        let calls = bare(&mut cursor).filter(|_| cursor.is_at_end());
        return Some((calls.unwrap_or_default(), ""));
    };
    let mut cursor = Cursor(rest);
    form(&mut cursor).filter(|written| !written.is_empty()).map(|written| (written, cursor.0))
}

/// Hermes holds JSON in these tags, Qwen a `<function=…>`, and GLM a name with keys and values.
fn tagged<'a>(text: &mut Cursor<'a>) -> Option<Vec<Written<'a>>> {
    const CLOSER: &str = "</tool_call>";
    let mut calls = Vec::new();
    while text.eat("<function=") {
        calls.push(function(text)?);
    }
    if calls.is_empty() && text.0.trim_start().starts_with(['{', '[']) {
        calls = bare(text)?;
    }
    if !calls.is_empty() {
        // Some hosts take the closing tag for the end of the turn, and drop it.
        return (text.eat(CLOSER) || text.is_at_end()).then_some(calls);
    }
    let (name, mut fields) = (text.name()?, Vec::new());
    while text.eat("<arg_key>") {
        let key = text.until("</arg_key>")?.trim();
        text.expect("<arg_value>")?;
        fields.push((key, Raw::Untyped(text.until("</arg_value>")?)));
    }
    text.expect(CLOSER).map(|()| vec![Written::Call(name.into(), Arguments::Fields(fields))])
}

/// Hermes's JSON between any other pair of tags.
fn renamed<'a>(text: &mut Cursor<'a>) -> Option<Vec<Written<'a>>> {
    let (tag, calls) = (text.until(">")?, bare(text)?);
    (text.eat(&format!("</{tag}>")) || text.is_at_end()).then_some(calls)
}

/// After `<function=`, Qwen writes a tag for each argument, and Llama JSON.
fn function<'a>(text: &mut Cursor<'a>) -> Option<Written<'a>> {
    let (name, mut fields) = (text.until(">")?.trim(), Vec::new());
    while text.eat("<parameter=") {
        let (key, value) = (text.until(">")?.trim(), text.until("</parameter>")?);
        // The template puts each value on lines of its own.
        let value = value.strip_prefix('\n').unwrap_or(value);
        fields.push((key, Raw::Untyped(value.strip_suffix('\n').unwrap_or(value))));
    }
    let is_json = fields.is_empty() && text.0.trim_start().starts_with('{');
    let arguments = if is_json { Arguments::Json(text.json()?) } else { Arguments::Fields(fields) };
    text.expect("</function>").map(|()| Written::Call(name.into(), arguments))
}

/// JSON objects that each name a tool: in a list, or one after another.
fn bare<'a>(text: &mut Cursor<'a>) -> Option<Vec<Written<'a>>> {
    let mut calls = Vec::new();
    loop {
        let json = text.json()?;
        let objects = if json.is_array() { json.parse().ok()? } else { vec![json.parse().ok()?] };
        calls.extend(objects.into_iter().map(CallObject::written).collect::<Option<Vec<_>>>()?);
        _ = text.eat(";") || text.eat("<|eom_id|>") || text.eat("<|eot_id|>");
        if !text.0.trim_start().starts_with('{') {
            return Some(calls);
        }
    }
}

/// An object with any other field, such as a tool's declaration with its `description`, is no call.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CallObject {
    name: Option<Text>,
    #[serde(alias = "parameters")]
    arguments: Option<TextOr<Json>>,
    function: Option<Box<Self>>,
    #[serde(rename = "type")]
    _kind: Option<Text>,
    #[serde(rename = "id")]
    _id: Option<Json>,
}

impl CallObject {
    fn written<'a>(self) -> Option<Written<'a>> {
        if let Some(inner) = self.function {
            return inner.written();
        }
        let arguments = match self.arguments? {
            TextOr::Text(text) => Json::inside(&text).ok()?,
            TextOr::Other(json) => json,
        };
        Some(Written::Call(self.name?, Arguments::Json(arguments)))
    }
}

/// Earlier models write a list, and later ones `name[ARGS]{…}`.
fn mistral<'a>(text: &mut Cursor<'a>) -> Option<Vec<Written<'a>>> {
    let Some(name) = text.name() else { return bare(text) };
    if text.eat("[CALL_ID]") {
        text.name()?;
    }
    text.eat("[ARGS]");
    Some(vec![Written::Call(name.into(), Arguments::Json(text.json()?))])
}

/// V3 and R1 write `function`, the name and a fence. V3.1 writes the name and the JSON.
fn deepseek<'a>(text: &mut Cursor<'a>) -> Option<Vec<Written<'a>>> {
    text.section("<｜tool▁call▁begin｜>", "<｜tool▁calls▁end｜>", |text| {
        let first = text.until("<｜tool▁sep｜>")?.trim();
        let name = text.name().unwrap_or(first);
        _ = text.eat("```json") || text.eat("```");
        let arguments = text.json()?;
        text.eat("```");
        text.expect("<｜tool▁call▁end｜>").map(|()| Written::Call(name.into(), Arguments::Json(arguments)))
    })
}

/// DeepSeek from V3.2 on.
fn dsml<'a>(text: &mut Cursor<'a>, closer: &str) -> Option<Vec<Written<'a>>> {
    text.section("<｜DSML｜invoke name=\"", closer, |text| {
        let (name, mut fields) = (text.until("\">")?, Vec::new());
        while text.eat("<｜DSML｜parameter name=\"") {
            let (key, attributes, value) = (text.until("\"")?, text.until(">")?, text.until("</｜DSML｜parameter>")?);
            let is_string = attributes.contains("string=\"true\"");
            fields.push((key, if is_string { Raw::String(value) } else { Raw::Untyped(value) }));
        }
        text.expect("</｜DSML｜invoke>").map(|()| Written::Call(name.into(), Arguments::Fields(fields)))
    })
}

/// The name is inside the call's id, `functions.name:0`.
fn kimi<'a>(text: &mut Cursor<'a>) -> Option<Vec<Written<'a>>> {
    text.section("<|tool_call_begin|>", "<|tool_calls_section_end|>", |text| {
        text.eat("functions.");
        let id = text.until("<|tool_call_argument_begin|>")?.trim();
        let (name, arguments) = (id.rsplit_once(':').map_or(id, |(name, _)| name), text.json()?);
        text.expect("<|tool_call_end|>").map(|()| Written::Call(name.into(), Arguments::Json(arguments)))
    })
}

/// gpt-oss's commentary channel holds a call, or words for the user.
fn harmony<'a>(text: &mut Cursor<'a>) -> Option<Vec<Written<'a>>> {
    if text.eat("to=") {
        return Some(vec![harmony_call(text)?]);
    }
    text.expect("<|message|>")?;
    Some(vec![Written::Content(text.until("<|end|>")?)])
}

fn harmony_call<'a>(text: &mut Cursor<'a>) -> Option<Written<'a>> {
    text.eat("functions.");
    let name = text.name()?;
    text.until("<|message|>")?;
    let arguments = text.json()?;
    _ = text.eat("<|call|>") || text.eat("<|end|>");
    Some(Written::Call(name.into(), Arguments::Json(arguments)))
}

/// The text that is still to be read. White space before a token is passed over with it.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn is_at_end(&self) -> bool {
        self.0.trim_start().is_empty()
    }

    fn expect(&mut self, token: &str) -> Option<()> {
        self.0 = self.0.trim_start().strip_prefix(token)?;
        Some(())
    }

    fn eat(&mut self, token: &str) -> bool {
        self.expect(token).is_some()
    }

    fn until(&mut self, token: &str) -> Option<&'a str> {
        let (before, after) = self.0.split_once(token)?;
        self.0 = after;
        Some(before)
    }

    fn name(&mut self) -> Option<&'a str> {
        let text = self.0.trim_start();
        let after = text.trim_start_matches(|c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.' | ':'));
        self.0 = after;
        Some(&text[..text.len() - after.len()]).filter(|name| !name.is_empty())
    }

    fn json(&mut self) -> Option<Json> {
        let mut values = serde_json::Deserializer::from_str(self.0).into_iter::<&RawValue>();
        let json = Json::inside(&values.next()?.ok()?.get().into()).ok()?;
        self.0 = &self.0[values.byte_offset()..];
        Some(json)
    }

    /// Calls that each start with `opener`, up to `closer` or the end of the turn.
    fn section(
        &mut self,
        opener: &str,
        closer: &str,
        call: impl Fn(&mut Self) -> Option<Written<'a>>,
    ) -> Option<Vec<Written<'a>>> {
        let mut calls = Vec::new();
        while self.eat(opener) {
            calls.push(call(self)?);
        }
        (self.eat(closer) || self.is_at_end()).then_some(calls)
    }
}
