using System.Text.Json;
using System.Text.Json.Serialization;

namespace Toolgate;

/// <summary>What both kinds of run take.</summary>
public abstract record RunRequest
{
    public string? Environment { get; init; }

    /// <summary>A JSON Schema that the answer must fit, such as <see cref="Schema.Of"/> makes.</summary>
    public JsonElement? ResponseSchema { get; init; }

    public IReadOnlyList<string>? Tags { get; init; }

    public string? CustomerId { get; init; }

    /// <summary>The most rounds of calls to the gateway's own tools.</summary>
    public int? MaxToolCalls { get; init; }

    public decimal? MaxCostUsd { get; init; }

    public OnToolFailure? OnToolFailure { get; init; }

    /// <summary>
    /// The run goes on if the connection is lost. Unless it is streamed, the reply has only its id and status.
    /// </summary>
    public bool? Background { get; init; }

    /// <summary>A request that repeats this key gets the first one's reply, and runs nothing again.</summary>
    [JsonIgnore]
    public string? IdempotencyKey { get; init; }

    [JsonInclude]
    internal bool? Stream { get; init; }
}

public sealed record GenerateRequest : RunRequest
{
    /// <summary>An id, a bare name or an alias.</summary>
    public required string Model { get; init; }

    public required IReadOnlyList<Message> Messages { get; init; }

    public string? SystemPrompt { get; init; }

    public IReadOnlyList<string>? Fallbacks { get; init; }

    /// <summary>The app's own tools. A call to one of them ends the reply.</summary>
    public IReadOnlyList<ToolDeclaration>? Tools { get; init; }

    /// <summary>The names of stored tools, which the gateway runs.</summary>
    public IReadOnlyList<string>? ServerTools { get; init; }

    /// <summary>Values for the stored tools' placeholders.</summary>
    public IReadOnlyDictionary<string, object?>? Variables { get; init; }

    public ModelParameters? Parameters { get; init; }
}

public sealed record FlowRequest : RunRequest
{
    /// <summary>Values for the placeholders in the flow's templates and in its tools' URLs.</summary>
    public IReadOnlyDictionary<string, object?>? Parameters { get; init; }

    public int? Version { get; init; }

    public string? Entrypoint { get; init; }

    /// <summary>They follow the rendered template.</summary>
    public IReadOnlyList<Message>? Messages { get; init; }

    public string? OverrideModel { get; init; }

    public double? Temperature { get; init; }

    public int? MaxTokens { get; init; }
}

public sealed record ModelParameters
{
    public int? MaxTokens { get; init; }

    public double? Temperature { get; init; }

    public double? TopP { get; init; }

    public IReadOnlyList<string>? Stop { get; init; }

    public long? Seed { get; init; }

    public Reasoning? Reasoning { get; init; }

    public bool? ParallelToolCalls { get; init; }

    /// <summary><c>auto</c> or <c>off</c>.</summary>
    public string? Cache { get; init; }

    public ToolUse? ToolUse { get; init; }
}

/// <param name="Effort">From <c>none</c> through <c>low</c>, <c>medium</c> and <c>high</c> to <c>max</c>.</param>
public sealed record Reasoning(string Effort);

/// <summary>A tool as the model sees it. <c>Parameters</c> is a JSON Schema.</summary>
public sealed record ToolDeclaration(string Name, string? Description = null, JsonElement? Parameters = null);

/// <summary>Whether the model may, must not or must call a tool.</summary>
public sealed record ToolUse(string Type, ToolDeclaration? ToolCall = null)
{
    public static ToolUse Auto { get; } = new("auto");

    public static ToolUse None { get; } = new("none");

    public static ToolUse Any { get; } = new("any");

    public static ToolUse Use(ToolDeclaration tool) => new("use", tool);
}

[JsonConverter(typeof(JsonStringEnumConverter<OnToolFailure>))]
public enum OnToolFailure
{
    /// <summary>The model is told, and goes on.</summary>
    [JsonStringEnumMemberName("continue")]
    Continue,

    /// <summary>The run ends, as <c>tool_failed</c>.</summary>
    [JsonStringEnumMemberName("abort")]
    Abort,
}
