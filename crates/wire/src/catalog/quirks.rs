//! What a model on a host refuses or needs, as data. No code looks at a model's name.

use serde::{Deserialize, Serialize};

use crate::Effort;
use crate::dialect::Dialect;
use crate::schema::SchemaRules;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Quirks {
    pub history: HistoryQuirks,
    pub tools: ToolQuirks,
    pub schemas: SchemaRules,
    pub output: OutputQuirks,
    pub sampling: SamplingQuirks,
    pub thinking: ThinkingQuirks,
    pub cache: CacheStyle,
    /// It takes no cache mark that lasts an hour.
    pub refuses_long_cache: bool,
    pub chat: ChatQuirks,
    pub responses: ResponsesQuirks,
    pub files: FileLimits,
    pub forward: ForwardQuirks,
    /// The fields that a client of its dialect may send though they name what the provider stores, or are in `forward.refuses`.
    pub passes: Vec<String>,
    /// Replaces the dialect's own path, for a host that serves it under another.
    pub path: Option<String>,
    /// Vertex names the model in the path and the API version in the body.
    pub vertex: bool,
    /// Bedrock passes Claude's own settings in `additionalModelRequestFields`.
    pub claude: bool,
}

impl Quirks {
    /// Whether a client's field is kept from the model.
    pub(crate) fn refuses(&self, path: &str) -> bool {
        let is_listed = |list: &[String]| list.iter().any(|listed| listed == path);
        is_listed(&self.forward.refuses) && !is_listed(&self.passes)
    }
}

/// What a host is known to refuse of a request in its own dialect. All else reaches it as the client wrote it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ForwardQuirks {
    /// The host's other dialects, in which it serves the clients that speak them.
    pub also_speaks: Vec<Dialect>,
    /// It enforces its `history` quirks and its schema mode. Elsewhere they are only precautions.
    pub strict: bool,
    /// The paths of fields, such as `user` or `output_config.effort`.
    pub refuses: Vec<String>,
    pub refuses_in_messages: Vec<String>,
    pub refuses_developer_role: bool,
    /// It takes no system message but the one that opens the conversation.
    pub refuses_system_turns: bool,
    pub refuses_format_with_tools: bool,
    /// The gateway fetches a file for it.
    pub refuses_urls: bool,
    /// It has no custom tools, namespaces, tool search or tools in the input.
    pub functions_only: bool,
    /// It gets the line with which Claude Code opens `system`.
    pub reads_billing_line: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct HistoryQuirks {
    pub call_ids: IdRule,
    pub after_results: AfterResults,
    /// The first turn may be the model's.
    pub may_start_with_model: bool,
    /// The last turn may be the model's.
    pub may_end_with_model: bool,
    /// That turn is refused if it ends in white space, or beside thinking, a schema or a forced call.
    pub strict_prefill: bool,
    /// A system message may stand in mid-conversation, and is heeded there.
    pub late_system: bool,
    /// A model turn's text must precede its calls.
    pub text_before_calls: bool,
    /// Calls in the history need tools to be declared.
    pub calls_need_tools: bool,
    pub refuses_blank_results: bool,
    /// A result has no field that marks it as failed, though the dialect has one.
    pub refuses_failure_flag: bool,
    /// The media types that may sit inside a result. Other files follow the results.
    pub result_media_types: Vec<String>,
    /// The host may cut a prompt that is too long for it, without saying so.
    pub may_be_cut: bool,
}

/// The call ids that a provider accepts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum IdRule {
    /// Up to 40 letters, digits, `_` and `-`.
    #[default]
    Slug40,
    /// Up to 64 of the same.
    Slug64,
    /// Up to 40 characters of any kind.
    Any40,
    /// Up to 64 characters of any kind.
    Any64,
    /// Exactly nine letters or digits.
    Nine,
}

/// Where a user's words and files go when they follow tool results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AfterResults {
    /// In the same turn.
    #[default]
    Together,
    /// Text and images in the same turn, other files as with `Bridged`.
    TogetherExceptDocuments,
    /// In a user turn of their own.
    Separate,
    /// In a user turn of their own, after a short model turn.
    Bridged,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ToolQuirks {
    pub names: NameRule,
    /// The choices beside `auto` that can be sent. The others are emulated.
    pub choices: Vec<ChoiceKind>,
    /// The host takes a choice and may not follow it, so a streamed turn is held back until it is checked.
    pub ignores_choice: bool,
    /// Calls in parallel can be turned off.
    pub parallel_switch: bool,
    /// A tool can be marked `strict`.
    pub strict: bool,
    /// A result can say that its call is still running, and others can follow it.
    pub async_results: bool,
    /// A tool can be declared in mid-conversation, which leaves the cached start of the prompt as it is.
    pub declares_late: bool,
    /// The model may write a call into its text, where the host does not parse it.
    pub written_in_text: bool,
    /// The host is sent no tools, and the prompt describes them. `capabilities.toolUse = "emulated"` sets it.
    #[serde(skip)]
    pub emulated: bool,
}

/// The tool names that a provider accepts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NameRule {
    /// Up to 64 letters, digits, `_` and `-`.
    #[default]
    Slug64,
    /// Up to 128 of the same.
    Slug128,
    /// Up to 128 of the same, `.` and `:`, starting with a letter or `_`.
    Dotted128,
    /// Up to 64 letters, digits and `_`, not starting with a digit.
    Identifier64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ChoiceKind {
    None,
    Any,
    Named,
}

/// How native structured output behaves, on a model that has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct OutputQuirks {
    /// It can be sent beside tools.
    pub with_tools: bool,
    /// The model does not see the schema unless the prompt holds it.
    pub needs_prompt: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct SamplingQuirks {
    /// When `temperature` and `topP` have an effect.
    pub allowed: SamplingRule,
    /// It ignores the settings that have no effect, and does not refuse them.
    pub ignored: bool,
    /// It takes `temperature` or `topP`, but not both.
    pub exclusive: bool,
    /// At a `temperature` of 0, `topP` must be 1, which its own default may not be.
    pub greedy_needs_top_p: bool,
    pub max_temperature: Option<f64>,
    pub top_p_range: Option<(f64, f64)>,
    /// How many stop sequences it takes. The gateway applies any others.
    pub max_stops: Option<usize>,
    /// It refuses a stop sequence that is only white space.
    pub refuses_blank_stops: bool,
    pub seed: bool,
    pub seed_range: Option<(i64, i64)>,
    /// The smallest `maxTokens` that it takes.
    pub min_output_tokens: u32,
}

impl SamplingQuirks {
    pub(crate) fn allows(&self, while_thinking: bool) -> bool {
        self.allowed == SamplingRule::Always || (self.allowed == SamplingRule::UnlessThinking && !while_thinking)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SamplingRule {
    #[default]
    Always,
    UnlessThinking,
    Never,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ThinkingQuirks {
    /// The efforts that can be sent, with `none` if thinking can be turned off.
    pub efforts: Vec<Effort>,
    pub by_default: bool,
    pub style: ThinkingStyle,
    /// Claude's `thinking.type` for no thinking, where that is not `disabled`.
    pub off_type: Option<String>,
    /// A forced tool choice is refused while it thinks.
    pub bars_forcing: bool,
    /// Tools are refused while it thinks.
    pub bars_tools: bool,
    /// That is so only if it is given an effort.
    pub yields_to_tools: bool,
    /// It still takes a budget, though its style is another.
    pub takes_budget: bool,
    /// Its thinking is valid only while all that came before is unchanged.
    pub bound_to_prefix: bool,
    /// It may open its text with its reasoning, as in `<think>`, where the host does not parse that.
    pub written_in_text: bool,
}

/// How an effort is written in a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ThinkingStyle {
    /// In the dialect's own field for it.
    #[default]
    Effort,
    /// As a number of tokens.
    Budget,
    /// As `reasoning: {effort}`, where the dialect's own field is another.
    Nested,
    /// As `thinking: {type}`, on or off, with any effort in the dialect's own field.
    Switch,
}

/// How a prompt is offered to the provider's cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CacheStyle {
    /// It caches by itself or not at all, and takes no marks.
    #[default]
    Implicit,
    /// It takes marks on tools, system blocks and messages.
    Marks,
    /// It takes marks on system blocks and the text of messages only.
    MessageMarks,
    /// As `Marks`, and one on the whole request, which it places itself.
    Automatic,
}

/// Where hosts of Chat Completions differ from OpenAI.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ChatQuirks {
    /// The limit is `max_completion_tokens`, not `max_tokens`.
    pub max_completion_tokens: bool,
    /// It does not read `max_completion_tokens`.
    pub only_max_tokens: bool,
    /// Its reasoning is a `thinking` part of `content`.
    pub thinking_parts: bool,
    /// The seed is `random_seed`.
    pub random_seed: bool,
    pub refuses_stream_options: bool,
    /// Calls in parallel happen only when asked for.
    pub parallel_needs_asking: bool,
    /// `completion_tokens` leaves reasoning out.
    pub reasoning_outside_output: bool,
    /// A PDF is a `document_url` part, not a `file` part.
    pub document_url: bool,
    /// Every model turn must have `reasoning_content`, if only an empty one.
    pub needs_reasoning_content: bool,
    /// Calls carry Gemini's signatures in `extra_content`, and one from another model needs the placeholder.
    pub thought_signatures: bool,
}

/// What a host of Responses can be asked for. Those that only imitate it may refuse either.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ResponsesQuirks {
    /// Reasoning in a form that can be sent back, by `include`.
    pub encrypted_reasoning: bool,
    /// A summary of the reasoning, by `reasoning.summary`.
    pub summaries: bool,
}

/// How much of a file it reads. Sizes are of the file itself, not of its base64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct FileLimits {
    pub max_image_bytes: Option<usize>,
    pub max_document_bytes: Option<usize>,
    /// In pixels.
    pub max_image_side: Option<u32>,
    /// In a request with more images than this, each is held to `max_side_of_many_images`.
    pub many_images: Option<usize>,
    pub max_side_of_many_images: Option<u32>,
    /// Of all the PDFs in a request.
    pub max_pdf_pages: Option<u32>,
    /// In a request, unless `counted_by_turn`.
    pub max_images: Option<usize>,
    /// Counted as images are.
    pub max_documents: Option<usize>,
    pub counted_by_turn: bool,
}
