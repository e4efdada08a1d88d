//! The reasons of warnings. The manual's list is generated from these comments.

use strum::{EnumMessage, EnumString, IntoStaticStr, VariantArray};

/// What was left out, emulated or changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumMessage, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum WarningReason {
    /// A setting or field was left out, because the model does not take it.
    ParameterDropped,
    /// A setting was changed to a value that the model or the gateway allows.
    ParameterAdjusted,
    /// The provider cannot enforce a part of a JSON Schema.
    SchemaConstraintLost,
    /// The model cannot take every cache mark.
    CacheMarkDropped,
    /// Reasoning was turned off, because the model cannot reason with these settings or this history.
    ReasoningDisabled,
    /// Earlier reasoning was not given to the model.
    ReasoningDropped,
    /// Earlier calls and results were given to the model as text.
    ToolHistoryAsText,
    /// The gateway added a turn, because the model would have refused the conversation without it.
    TurnAdded,
    /// A model failed, and a fallback took over.
    FallbackUsed,
    /// The provider cannot count tokens, so the count is estimated from the size of the text.
    TokenCountEstimated,

    /// The model ended its turn without saying anything.
    EmptyAnswer,
    /// The provider blocked the prompt or stopped the answer.
    ContentFiltered,
    /// The model gave a kind of output, such as audio, that the reply cannot hold.
    OutputNotShown,
    /// The turn was cut off inside a call, which was left out.
    ToolCallTruncated,
    /// A call's arguments are not a JSON object.
    ArgumentsMalformed,
    /// The model called a tool that it was not offered.
    ToolUnknown,
    /// The model wrote a call as text, and the gateway made a call of it.
    ToolCallRecovered,
    /// The model wrote a call as text that cannot be read, or that names no offered tool. The run is `Degraded`.
    ToolCallUnreadable,
    /// The provider read far fewer tokens than it was sent, so it cut the prompt. The run is `Degraded`.
    PromptTruncated,

    /// An argument was left out, because it could have replaced a value of the caller's.
    ArgumentIgnored,
    /// A tool of the caller's own app was called, and the request sent no callback origin.
    CallbackOriginMissing,
    /// A tool was not called, because the callback origin is not registered.
    CallbackOriginNotAllowed,
    /// A tool was not called, because its URL cannot be used.
    InvalidUrl,
    /// A tool or a provider repeated a secret, which was masked.
    SecretRedacted,
    /// A result was too long, so the model got its start, and can read on with `read_result`.
    ResultShortened,
    /// A tool's `select` does not fit its result, so the model got all of the result.
    SelectNotApplied,
    /// An agent's run is `Degraded`.
    ChildRunDegraded,
    /// A stored tool's call failed and was not made good. Only the compatible routes give it, since they hide such calls.
    ToolCallFailed,
    /// The answer was cut off or refused. Only the compatible routes give it.
    AnswerIncomplete,

    /// A file went through a processor that the caller did not name, or an image was changed.
    FileConverted,
    /// A part of a file, such as its images, was left out.
    FileContentOmitted,
    /// Some pages of a PDF have no readable text.
    FilePagesUnread,
    /// A value in a file may not stand beside its own label.
    FileLayoutUncertain,

    /// The record lacks its messages, arguments and results.
    ContentNotRecorded,
    /// The caller got a 503, because the run could not be recorded in time.
    RecordedLate,
}
