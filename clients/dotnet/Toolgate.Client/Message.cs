using System.Text.Json;
using System.Text.Json.Serialization;

namespace Toolgate;

/// <summary>Keeps the fields that this client does not know, so that they go back as they came.</summary>
public abstract record Extensible
{
    [JsonExtensionData]
    public IDictionary<string, JsonElement>? OtherFields { get; init; }
}

/// <summary>One turn of a conversation. Append the ones that a reply holds as they are.</summary>
public sealed record Message : Extensible
{
    /// <summary>
    /// <c>user</c>, <c>system</c>, <c>content</c>, <c>reasoning</c>, <c>toolCall</c> or <c>toolResult</c>.
    /// </summary>
    public required string Type { get; init; }

    public string? Value { get; init; }

    public ToolCall? Call { get; init; }

    public ToolResult? Result { get; init; }

    public IReadOnlyList<Document>? Documents { get; init; }

    /// <summary>Opaque state, such as a signature, that the model's provider needs back.</summary>
    public JsonElement? Data { get; init; }

    public static Message User(string text, params IReadOnlyList<Document> documents) =>
        new() { Type = "user", Value = text, Documents = documents.Count > 0 ? documents : null };

    /// <summary>Something that the model said.</summary>
    public static Message Content(string text) => new() { Type = "content", Value = text };

    /// <summary>The result of a call, or with <paramref name="failure"/> the reason that it has none.</summary>
    public static Message ResultOf(ToolCall call, string content, Failure? failure = null) => new()
    {
        Type = "toolResult",
        Result = new() { Id = call.Id, Name = call.Name, Content = content, Failure = failure },
    };
}

public sealed record ToolCall : Extensible
{
    public required string Id { get; init; }

    public required string Name { get; init; }

    /// <summary>A JSON object, as text.</summary>
    public required string Arguments { get; init; }
}

public sealed record ToolResult : Extensible
{
    public required string Id { get; init; }

    public string? Name { get; init; }

    public string? Content { get; init; }

    public Failure? Failure { get; init; }

    public IReadOnlyList<Document>? Documents { get; init; }
}

public sealed record Failure : Extensible
{
    /// <summary>Always false.</summary>
    public bool Success { get; init; }

    public long? Code { get; init; }

    public string? Reason { get; init; }

    public required string Message { get; init; }
}

/// <summary>A file on a user's message or in a tool's result.</summary>
public sealed record Document : Extensible
{
    public string? Name { get; init; }

    public string? MediaType { get; init; }

    public required DocumentSource Source { get; init; }

    public Processing? Processing { get; init; }

    public static Document FromBytes(string name, string mediaType, ReadOnlySpan<byte> bytes) => new()
    {
        Name = name,
        MediaType = mediaType,
        Source = new() { Type = "base64", Data = Convert.ToBase64String(bytes) },
    };

    public static Document FromText(string name, string text) =>
        new() { Name = name, Source = new() { Type = "text", Text = text } };

    /// <summary>A file that the gateway fetches.</summary>
    public static Document FromUrl(Uri url) => new() { Source = new() { Type = "url", Url = url } };
}

public sealed record DocumentSource : Extensible
{
    /// <summary><c>base64</c>, <c>text</c> or <c>url</c>; in a run's record, <c>digest</c>.</summary>
    public required string Type { get; init; }

    public string? Data { get; init; }

    public string? Text { get; init; }

    public Uri? Url { get; init; }
}

/// <param name="Type"><c>auto</c>, <c>none</c> or <c>directed</c>.</param>
/// <param name="Processor">For <c>directed</c>, a name such as <c>pdf-text</c>.</param>
public sealed record Processing(string Type, string? Processor = null);
