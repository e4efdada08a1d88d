//! What a replay asks for, and how its turns compare with the recorded ones.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolgate_wire::json::{Json, Text};
use toolgate_wire::{Error, FinishReason};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ReplayRequest {
    /// By default the model of `version`, or else the recorded one.
    pub model: Option<String>,
    /// A version of the run's flow, whose prompt, tools and parameters replace the recorded ones.
    pub version: Option<u32>,
    pub max_cost_usd: Option<f64>,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Equal calls in any order, or both answered. Answers are not compared.
    #[default]
    Same,
    ArgumentsDiffer,
    CallsDiffer,
    /// The model broke `responseSchema` or `toolUse`, even when it was asked again.
    Failed,
}

/// One recorded turn, and what the replay's model did in its place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ReplayStep {
    pub round: u32,
    pub verdict: Verdict,
    pub recorded: Vec<ReplayCall>,
    pub replayed: Vec<ReplayCall>,
    pub recorded_turn: TurnSummary,
    pub replayed_turn: TurnSummary,
    /// Why the step is `failed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ReplayCall {
    pub name: Text,
    pub arguments: Text,
    /// Why the arguments do not fit the tool's schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// Its time and cost are those of all its requests to providers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TurnSummary {
    pub text: Text,
    pub finish_reason: Option<FinishReason>,
    pub milliseconds: u64,
    pub cost_usd: Option<f64>,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        ["same", "arguments_differ", "calls_differ", "failed"][self as usize]
    }

    pub fn worst(steps: &[ReplayStep]) -> Self {
        steps.iter().map(|step| step.verdict).max().unwrap_or_default()
    }

    pub fn of<'a>(
        recorded: impl IntoIterator<Item = &'a ReplayCall>,
        replayed: impl IntoIterator<Item = &'a ReplayCall>,
    ) -> Self {
        let (recorded, replayed) = (sorted(recorded), sorted(replayed));
        match recorded.iter().map(|(name, _)| name).eq(replayed.iter().map(|(name, _)| name)) {
            true if recorded == replayed => Self::Same,
            true => Self::ArgumentsDiffer,
            false => Self::CallsDiffer,
        }
    }
}

fn sorted<'a>(calls: impl IntoIterator<Item = &'a ReplayCall>) -> Vec<(String, String)> {
    let mut calls: Vec<_> = calls.into_iter().map(|call| (call.name.to_string(), call.canonical_arguments())).collect();
    calls.sort_unstable();
    calls
}

impl ReplayCall {
    /// One spelling for all arguments that are equal as JSON. Those that are not JSON stay as they are.
    pub fn canonical_arguments(&self) -> String {
        Json::inside(&self.arguments)
            .ok()
            .and_then(|json| canonical(&json))
            .unwrap_or_else(|| self.arguments.to_string())
    }
}

/// Works on the JSON's own spelling, because a parser would round a long id into its neighbour.
fn canonical(json: &Json) -> Option<String> {
    Some(match json.as_str().as_bytes().first()? {
        b'{' => {
            let members = json.parse::<BTreeMap<String, Json>>().ok()?.into_iter();
            let member =
                |(name, value): (String, Json)| Some(format!("{}:{}", Value::String(name), canonical(&value)?));
            format!("{{{}}}", members.map(member).collect::<Option<Vec<_>>>()?.join(","))
        }
        b'[' => {
            let items = json.parse::<Vec<Json>>().ok()?;
            format!("[{}]", items.iter().map(canonical).collect::<Option<Vec<_>>>()?.join(","))
        }
        b'"' => Value::String(json.as_text()?.to_string()).to_string(),
        b't' | b'f' | b'n' => json.as_str().to_owned(),
        _ => canonical_number(json.as_str())?,
    })
}

fn canonical_number(number: &str) -> Option<String> {
    let (sign, number) = number.strip_prefix('-').map_or(("", number), |rest| ("-", rest));
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    let significant = digits.trim_matches('0');
    let trailing_zeros = digits.len() - digits.trim_end_matches('0').len();
    let exponent = i64::from(exponent.parse::<i32>().ok()?) + trailing_zeros as i64 - fraction.len() as i64;
    Some(match exponent {
        _ if significant.is_empty() => "0".into(),
        0..=30 => format!("{sign}{significant}{}", "0".repeat(exponent as usize)),
        -30..0 => {
            let padded = format!("{significant:0>width$}", width = (1 - exponent) as usize);
            let (whole, fraction) = padded.split_at(padded.len() - exponent.unsigned_abs() as usize);
            format!("{sign}{whole}.{fraction}")
        }
        _ => format!("{sign}{significant}e{exponent}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(recorded: &[(&str, &str)], replayed: &[(&str, &str)]) -> Verdict {
        let calls = |calls: &[(&str, &str)]| -> Vec<_> {
            let call = |&(name, arguments): &(&str, &str)| ReplayCall {
                name: name.into(),
                arguments: arguments.into(),
                problem: None,
            };
            calls.iter().map(call).collect()
        };
        Verdict::of(&calls(recorded), &calls(replayed))
    }

    #[test]
    fn arguments_are_compared_as_json() {
        for (one, other) in [
            (r#"{"a":1,"b":[{"y":null,"x":"é"}]}"#, r#" { "b": [{"x": "\u00e9", "y": null}], "a": 1.0 } "#),
            (r#"{"a":[1200,0.05,-0,12.5]}"#, r#"{"a":[1.2e3,5E-2,0.0,12.50]}"#),
            ("not json", "not json"),
        ] {
            assert_eq!(verdict(&[("f", one)], &[("f", other)]), Verdict::Same, "{one}");
        }
        for (one, other) in [
            (r#"{"id":123456789012345678901234}"#, r#"{"id":123456789012345678901235}"#),
            (r#"{"a":1}"#, r#"{"a":"1"}"#),
            (r#"{"a":[1,2]}"#, r#"{"a":[2,1]}"#),
            (r#"{"a":0.5}"#, r#"{"a":0.05}"#),
            (r#"{"a":null}"#, "{}"),
        ] {
            assert_eq!(verdict(&[("f", one)], &[("f", other)]), Verdict::ArgumentsDiffer, "{one}");
        }
    }

    #[test]
    fn calls_count_in_any_order_and_as_often_as_they_are_made() {
        assert_eq!(verdict(&[("f", "{}"), ("g", "{}")], &[("g", "{}"), ("f", "{}")]), Verdict::Same);
        assert_eq!(verdict(&[("f", "{}")], &[("f", "{}"), ("f", "{}")]), Verdict::CallsDiffer);
        assert_eq!(verdict(&[("f", "{}")], &[]), Verdict::CallsDiffer);
        assert_eq!(verdict(&[], &[]), Verdict::Same);
    }
}
