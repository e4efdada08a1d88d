use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::*;

const CALL: &str = r#"<tool_call>{"name": "find", "arguments": {"zip": "007", "days": 3}}</tool_call>"#;
const CALLED: &str = r#"call find {"zip":"007","days":3}"#;

const FORMS: [&str; 20] = [
    CALL,
    "<tool_call>\n{\"arguments\": \"{\\\"zip\\\": \\\"007\\\", \\\"days\\\": 3}\", \"name\": \"find\"}\n",
    "<tool_call>\n<function=find>\n<parameter=zip>\n007\n</parameter>\n<parameter=days>\n3\n</parameter>\n</function>\n</tool_call>",
    "<function=find><parameter=zip>007</parameter><parameter=days>3</parameter></function>",
    "<tool_call>find\n<arg_key>zip</arg_key>\n<arg_value>007</arg_value>\n<arg_key>days</arg_key><arg_value>3</arg_value>\n</tool_call>",
    r#"{"name": "find", "parameters": {"zip": "007", "days": "3"}}"#,
    r#"{"type": "function", "name": "find", "parameters": {"zip": "007", "days": 3}}"#,
    r#"<|python_tag|>{"name": "find", "parameters": {"zip": "007", "days": 3}}<|eom_id|>"#,
    r#"<function=find>{"zip": "007", "days": 3}</function>"#,
    r#"[TOOL_CALLS] [{"name": "find", "arguments": {"zip": "007", "days": 3}, "id": "abcdefghi"}]"#,
    r#"[TOOL_CALLS]find[ARGS]{"zip": "007", "days": 3}"#,
    r#"[TOOL_CALLS]find[CALL_ID]abcdefghi[ARGS]{"zip": "007", "days": 3}"#,
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>find\n```json\n{\"zip\": \"007\", \"days\": 3}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    r#"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>find<｜tool▁sep｜>{"zip": "007", "days": 3}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"#,
    "<｜DSML｜function_calls>\n<｜DSML｜invoke name=\"find\">\n<｜DSML｜parameter name=\"zip\" string=\"true\">007</｜DSML｜parameter>\n\
     <｜DSML｜parameter name=\"days\" string=\"false\">3</｜DSML｜parameter>\n</｜DSML｜invoke>\n</｜DSML｜function_calls>",
    r#"<|tool_calls_section_begin|><|tool_call_begin|>functions.find:0<|tool_call_argument_begin|>{"zip": "007", "days": 3}<|tool_call_end|><|tool_calls_section_end|>"#,
    r#"<|channel|>commentary to=functions.find <|constrain|>json<|message|>{"zip": "007", "days": 3}<|call|>"#,
    r#"<|start|>assistant<|channel|>commentary to=functions.find json<|message|>{"zip": "007", "days": 3}"#,
    r#"<|start|>assistant to=functions.find<|channel|>commentary json<|message|>{"zip": "007", "days": 3}<|call|>"#,
    "<find>\n{\"name\": \"find\", \"arguments\": {\"zip\": \"007\", \"days\": 3}}\n</find>",
];

fn scanner() -> Scanner {
    let properties = json!({
        "zip": {"type": "string"},
        "days": {"anyOf": [{"$ref": "#/$defs/days"}, {"type": "null"}]},
        "fast": {"type": "boolean"},
        "tags": {"type": "array"},
    });
    let schema = json!({"type": "object", "properties": properties, "$defs": {"days": {"type": "integer"}}});
    Scanner::new(Arc::new(Expected { reasoning: true, tools: vec![("find".into(), Json::from(&schema))] }))
}

/// What is found in a text that comes in these pieces, a line for each part.
fn told<'a>(pieces: impl IntoIterator<Item = &'a str>, may_call: bool) -> Vec<String> {
    let mut scanner = scanner();
    let mut found: Vec<_> = pieces.into_iter().flat_map(|piece| scanner.push(piece)).collect();
    found.extend(scanner.end(may_call));
    let mut lines = Vec::<String>::new();
    for part in found {
        let (label, text) = match part {
            Found::Content(text) => ("say ", text),
            Found::Reasoning(text) => ("think ", text),
            Found::Call { name, arguments } => ("", format!("call {name} {arguments:?}")),
            Found::FailedCall => ("", "failed".into()),
            Found::InventedResult => ("", "invented".into()),
        };
        match lines.last_mut().filter(|last| !label.is_empty() && last.starts_with(label)) {
            Some(last) => *last += &text,
            None => lines.push(format!("{label}{text}")),
        }
    }
    lines
}

/// The same, for a text that comes whole and for one that comes a character at a time.
fn read(text: &str) -> Vec<String> {
    let whole = told([text], true);
    assert_eq!(told(text.split_inclusive(|_| true), true), whole, "{text}");
    whole
}

#[test]
fn every_form_is_a_call_unless_it_is_fenced_or_cut_off() {
    for form in FORMS {
        assert_eq!(read(form), [CALLED], "{form}");
        assert_eq!(read(&format!("\n<think>\nHm.\n</think>\n\n{form}\n")), ["think Hm.", CALLED], "{form}");
        assert_eq!(told([form], false), [format!("say {form}")]);
        let fenced = format!("Like so:\n````\n{form}\n````");
        assert_eq!(read(&fenced), [format!("say {fenced}")]);
    }
}

#[test]
fn the_words_round_calls_are_kept() {
    assert_eq!(
        read(&format!("One moment.\n{CALL}\n{CALL}\nDone. ")),
        ["say One moment.", CALLED, CALLED, "say Done. "]
    );
    assert_eq!(read(&format!("```\nx\n```\nNow: {CALL}{CALL}")), ["say ```\nx\n```\nNow:", CALLED, CALLED]);
    assert_eq!(read(&format!("Checking{}", FORMS[10])), ["say Checking", CALLED]);
    assert_eq!(read(&format!("{CALL}\n<tool_response>31C</tool_response>\nIt is 31C.")), [CALLED, "invented"]);
    let harmony = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>";
    assert_eq!(read(&format!("{harmony}final<|message|>Hi.")), ["think Hm.", "say Hi."]);
    assert_eq!(
        read(&format!("{harmony}commentary<|message|>Wait.<|end|>{}", FORMS[17])),
        ["think Hm.", "say Wait.", CALLED]
    );
}

#[test]
fn what_only_shows_a_call_stays_text() {
    for text in [
        format!("You would write {CALL}"),
        format!("{CALL} is how it is written."),
        format!("For example: {CALL}, and so on."),
        format!("Write `{CALL}`"),
        format!("The page says \"Now. {CALL}\""),
        format!("> {CALL}"),
        format!("~~~\n{CALL}"),
        "<tool_call> is a tag. So is <think>, and </think>.".into(),
        r#"{"name": "find"}"#.into(),
        r#"{"name": "find", "description": "Finds.", "parameters": {}}"#.into(),
        r#"{"name": "Ada", "parameters": {}}"#.into(),
        format!("{}\nThat is the format.", FORMS[5]),
        " \n".into(),
        "<thi".into(),
    ] {
        assert_eq!(read(&text), [format!("say {text}")]);
    }
    assert_eq!(read(&format!("<think>\n{CALL}")), [format!("think {CALL}")]);
}

#[test]
fn an_unreadable_call_and_an_unknown_tool_are_reported() {
    for text in [
        CALL.replace("find", "delete"),
        CALL.replace("}}", "}"),
        r#"<tool_call>{"name": "find", "arguments": [1]}</tool_call>"#.into(),
        "<function=find><parameter=zip>1</parameter><parameter=zip>2</parameter></function>".into(),
    ] {
        assert_eq!(read(&text), ["failed".to_owned(), format!("say {text}")]);
    }
}

#[test]
fn values_take_their_schemas_types() {
    let values = [("zip", "10115"), ("days", "None"), ("fast", "True"), ("tags", "[1.10, \"a\"]"), ("other", "a\nb")];
    let fields = values.map(|(key, value)| format!("<parameter={key}>\n{value}\n</parameter>")).concat();
    assert_eq!(
        read(&format!("<function=find>{fields}</function>")),
        [r#"call find {"zip":"10115","days":null,"fast":true,"tags":[1.10, "a"],"other":"a\nb"}"#]
    );
}

#[test]
fn only_a_possible_marker_is_held_back() {
    let mut scanner = scanner();
    let said = |text: &str| vec![Found::Content(text.into())];
    assert_eq!(scanner.push("{\"a\": 1}. <b>Hi</b>.\n<tool"), said("{\"a\": 1}. <b>Hi</b>."));
    assert_eq!(scanner.push("box"), said("\n<toolbox"));
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_mix_of_broken_forms_reads_the_same_at_any_split(
        cuts in prop::collection::vec((0..FORMS.len(), prop::option::of(0..200_usize), prop::option::of(0..200_usize), 0..9_usize), 0..4),
        step in 1..40_usize,
    ) {
        let between = ["", "\n", " ", "```", "`", "\"", "<think>", "</think>", "So. "];
        let piece = |(form, start, end, glue): (usize, Option<usize>, Option<usize>, usize)| {
            let kept = FORMS[form].chars().take(end.unwrap_or(usize::MAX)).skip(start.filter(|at| *at < 60).unwrap_or(0));
            between[glue].to_owned() + &String::from_iter(kept)
        };
        let text: String = cuts.into_iter().map(piece).collect();
        let pieces: Vec<String> = Vec::from_iter(text.chars()).chunks(step).map(String::from_iter).collect();
        let whole = read(&text);
        prop_assert_eq!(&told(pieces.iter().map(String::as_str), true), &whole);
        if whole.iter().all(|line| line.starts_with("say ") || line == "failed") && !text.contains("<think>") {
            prop_assert_eq!(whole.iter().filter_map(|line| line.strip_prefix("say ")).collect::<String>(), text);
        }
    }
}
