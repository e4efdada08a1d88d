namespace Toolgate;

/// <summary>
/// A step of a streamed run. The last is <see cref="RunCompleted"/>; a run that fails throws instead.
/// </summary>
public abstract record RunEvent;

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

/// <summary>What the request would have returned unstreamed: for a flow, a <see cref="Run"/>.</summary>
public sealed record RunCompleted(Reply Reply) : RunEvent;
