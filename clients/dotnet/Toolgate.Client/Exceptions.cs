namespace Toolgate;

/// <summary>The gateway refused a request, or a run failed.</summary>
public class ToolgateException(int code, string reason, string message, Exception? cause = null)
    : Exception(message, cause)
{
    /// <summary>The HTTP status.</summary>
    public int Code { get; } = code;

    /// <summary>A stable name for the cause, such as <c>parameter_missing</c>.</summary>
    public string Reason { get; } = reason;

    public string? RunId { get; init; }

    /// <summary>The turns that were finished. Append them to go on without running any tool again.</summary>
    public IReadOnlyList<Message> Messages { get; internal set; } = [];

    /// <summary>Whether the same request may succeed later, and would repeat no side effect.</summary>
    public bool ShouldRetry { get; internal set; }

    public TimeSpan? RetryAfter { get; init; }
}

/// <summary>There is an answer, in <see cref="Reply"/>, but it may rest on a tool call that failed.</summary>
public sealed class DegradedRunException : ToolgateException
{
    public DegradedRunException(Reply reply)
        : base(200, "degraded", $"The run {reply.Id} is degraded. {Causes(reply)}")
    {
        (Reply, RunId, Messages) = (reply, reply.Id, reply.Messages);
    }

    public Reply Reply { get; }

    private static string Causes(Reply reply)
    {
        var failures = reply.Messages.Select(message => message.Result).Where(result => result?.Failure is not null);
        var causes = failures.Select(result => $"{result?.Name} failed: {result?.Failure?.Message}").Distinct();
        return string.Join(" ", causes.Append($"It finished with {reply.Usage.FinishReason}."));
    }
}

/// <summary>Thrown by a <see cref="LocalTool"/>, it tells the model that the call failed, in these words.</summary>
public sealed class ToolFailureException(string message) : Exception(message);

public static class Degradation
{
    /// <summary>Returns the reply, or throws <see cref="DegradedRunException"/>.</summary>
    public static TReply EnsureNotDegraded<TReply>(this TReply reply)
        where TReply : Reply =>
        reply.Status == RunStatus.Degraded ? throw new DegradedRunException(reply) : reply;
}
