using System.Text.Json.Serialization;

namespace Toolgate;

[JsonConverter(typeof(JsonStringEnumConverter<RunStatus>))]
public enum RunStatus
{
    Pending,
    Succeeded,

    /// <summary>
    /// There is an answer, but a tool call failed and was not made good, or the answer was cut off or refused.
    /// </summary>
    Degraded,
    Failed,

    /// <summary>It was cancelled, or its caller left.</summary>
    Cancelled,

    /// <summary>Its gateway died.</summary>
    Interrupted,

    /// <summary>It needs what <see cref="Reply.WaitingFor"/> lists.</summary>
    Waiting,
}

public record Reply
{
    /// <summary>The run's id.</summary>
    public required string Id { get; init; }

    public required RunStatus Status { get; init; }

    public ModelSummary? Model { get; init; }

    /// <summary>The new turns.</summary>
    public IReadOnlyList<Message> Messages { get; init; } = [];

    public Usage Usage { get; init; } = new(null, 0, 0, 0, 0, 0, null, false);

    public IReadOnlyList<Warning> Warnings { get; init; } = [];

    /// <summary>The calls that the gateway ran.</summary>
    public IReadOnlyList<CallRecord> ToolCalls { get; init; } = [];

    /// <summary>What a waiting run needs, its child runs included.</summary>
    public IReadOnlyList<Wait> WaitingFor { get; init; } = [];

    /// <summary>What the model said in its last turn.</summary>
    [JsonIgnore]
    public string Text =>
        string.Concat(LastTurn.Where(message => message.Type == "content").Select(message => message.Value));

    /// <summary>The calls that wait for the app's results.</summary>
    [JsonIgnore]
    public IReadOnlyList<ToolCall> OpenCalls => Status is not (RunStatus.Succeeded or RunStatus.Degraded) ? [] :
        [.. LastTurn.Select(message => message.Call).OfType<ToolCall>()
            .Where(call => !LastTurn.Any(message => message.Result?.Id == call.Id))];

    /// <summary>The model's last turn, and the results that the gateway has added to it.</summary>
    private IEnumerable<Message> LastTurn =>
        Messages is [.., { Result: not null }] && Usage.FinishReason != "tool_use"
            ? []
            : Messages.Skip(Enumerable.Range(0, Messages.Count).LastOrDefault(FollowsResults));

    private bool FollowsResults(int at) => at > 0 && Messages[at - 1].Result is not null && Messages[at].Result is null;

    /// <summary>The answer to a request whose <c>ResponseSchema</c> was <see cref="Schema.Of"/> this type.</summary>
    public T Parse<T>() => Json.Read<T>(Text);
}

/// <summary>The record of a run, which is also a flow's reply.</summary>
public sealed record Run : Reply
{
    public DateTimeOffset Timestamp { get; init; }

    public long Milliseconds { get; init; }

    public string? Flow { get; init; }

    public int? Version { get; init; }

    public string? Environment { get; init; }

    public IReadOnlyList<string> Tags { get; init; } = [];

    public string? CallbackOrigin { get; init; }

    /// <summary>The final text.</summary>
    public string Output { get; init; } = "";

    public string? KeyId { get; init; }

    public string? CustomerId { get; init; }

    public string? ParentRunId { get; init; }

    public IReadOnlyList<Message> Input { get; init; } = [];

    /// <summary>One for each request to a provider, failed ones too.</summary>
    public IReadOnlyList<Attempt> Responses { get; init; } = [];

    public Failure? Error { get; init; }
}

public sealed record ModelSummary(string Id, string Name, string Tier, string Publisher, string Provider);

/// <summary><c>CostUsd</c> is null for a model with no known price.</summary>
public sealed record Usage(
    string? FinishReason,
    long InputTokens,
    long OutputTokens,
    long CacheReadTokens,
    long CacheWriteTokens,
    long ReasoningTokens,
    decimal? CostUsd,
    bool Estimated);

public sealed record Warning(string Reason, string Message);

public sealed record Attempt(string Model, string Provider, string TextResponse, Usage Usage, Failure? Error);

/// <summary>
/// A call to a tool that the gateway runs. <c>OriginSource</c> is <c>toolDefinition</c>, <c>environmentBinding</c> or
/// <c>callerSupplied</c>; like <c>TargetUrl</c>, it is null for a call that went nowhere.
/// </summary>
public sealed record CallRecord(
    string Id,
    string Name,
    string Arguments,
    int Round,
    long Milliseconds,
    int? HttpStatus,
    string? Result,
    string? TargetUrl,
    string? OriginSource,
    IReadOnlyList<string>? WithheldHeaders,
    string? ChildRunId,
    Failure? Failure,
    Approval? Approval = null);

/// <summary>Who decided on a call, and how.</summary>
public sealed record Approval(bool Approved, string? KeyId, string? By, string? Message, DateTimeOffset? At);

/// <summary>
/// Something that a run needs. <c>Kind</c> is <c>approval</c>, <c>result</c> or <c>token</c>. <c>RunId</c> is the run that
/// made the call, which may be a child of the one that was started.
/// </summary>
public sealed record Wait(
    string Kind,
    string RunId,
    string CallId,
    string Name,
    string Arguments,
    string? TargetUrl,
    string? OriginSource,
    DateTimeOffset? ExpiresAt);
