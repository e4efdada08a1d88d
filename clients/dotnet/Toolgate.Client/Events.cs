namespace Toolgate;

/// <summary>
/// A step of a streamed run. The last is <see cref="RunCompleted"/> or <see cref="RunWaiting"/>; a run that fails throws.
/// </summary>
public abstract record RunEvent
{
    /// <summary>Pass it to <see cref="ToolgateClient.FollowAsync"/> to go on from here.</summary>
    public long? EventId { get; init; }
}

public sealed record RunStarted(string Id, ModelSummary? Model) : RunEvent;

public sealed record ContentDelta(string Value) : RunEvent;

public sealed record ReasoningDelta(string Value) : RunEvent;

/// <summary>A further piece of a call's arguments.</summary>
public sealed record ToolCallDelta(string Id, string Name, string Arguments) : RunEvent;

/// <summary>One whole message.</summary>
public sealed record MessageAdded(Message Message) : RunEvent;

public sealed record ToolStarted(CallRecord Call) : RunEvent;

public sealed record ToolCompleted(CallRecord Call) : RunEvent;

public sealed record ToolFailed(CallRecord Call) : RunEvent;

/// <summary>The model's turn is being asked for again. Discard its deltas so far.</summary>
public sealed record TurnRestarted : RunEvent;

/// <summary>The reply so far, with what the run needs in <see cref="Reply.WaitingFor"/>.</summary>
public sealed record RunWaiting(Reply Reply) : RunEvent;

/// <summary>What the request would have returned unstreamed: for a flow, a <see cref="Run"/>.</summary>
public sealed record RunCompleted(Reply Reply) : RunEvent;
