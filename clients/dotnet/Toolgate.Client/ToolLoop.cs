namespace Toolgate;

/// <summary>One conversation's rounds of calls to the app's own tools.</summary>
internal sealed class ToolLoop(IReadOnlyList<LocalTool> tools, Func<GenerateRequest, Task<Reply>> generate)
{
    private readonly List<Reply> replies = [];
    private readonly List<Message> turns = [];

    /// <summary>The failures that no later call has made good. Null arguments stand for any.</summary>
    private readonly HashSet<(string Name, string? Arguments)> failures = [];

    public async Task<Reply> RunAsync(GenerateRequest request, int maxRounds, CancellationToken cancel)
    {
        if (request.Tools is { Count: > 0 })
        {
            throw new ArgumentException("Leave Tools unset: the loop has no handler for them.", nameof(request));
        }
        for (var round = 0; ; round++)
        {
            var reply = await AskAsync(request, round).ConfigureAwait(false);
            replies.Add(reply);
            turns.AddRange(reply.Messages);
            if (reply.OpenCalls.Count > 0 && round >= maxRounds)
            {
                var message = $"The model was still calling tools after {maxRounds} rounds.";
                throw Stop("tool_limit_reached", message);
            }
            if (reply.OpenCalls.Count == 0)
            {
                return Summary();
            }
            // One at a time, since handlers often share something that is not thread-safe, such as a DbContext.
            foreach (var call in reply.OpenCalls)
            {
                turns.Add(await AnswerAsync(call, cancel).ConfigureAwait(false));
                if (request.OnToolFailure == OnToolFailure.Abort && turns[^1].Result?.Failure is { } failure)
                {
                    throw Stop("tool_failed", $"{call.Name} failed: {failure.Message}");
                }
            }
        }
    }

    private async Task<Reply> AskAsync(GenerateRequest request, int round)
    {
        var spent = replies.Sum(reply => reply.Usage.CostUsd ?? 0);
        if (round > 0 && spent >= request.MaxCostUsd)
        {
            throw Stop("cost_limit_reached", "The rounds so far have spent MaxCostUsd.");
        }
        // A forced call binds the first round only. Otherwise the model could never answer.
        var isFreed = round > 0 && request.Parameters?.ToolUse?.Type is "any" or "use";
        try
        {
            return await generate(request with
            {
                Messages = [.. request.Messages, .. turns],
                Tools = [.. tools.Select(tool => tool.Declaration)],
                Parameters = isFreed ? request.Parameters! with { ToolUse = null } : request.Parameters,
                MaxCostUsd = request.MaxCostUsd - spent,
                IdempotencyKey = request.IdempotencyKey is { } key ? $"{key}/{round}" : null,
            }).ConfigureAwait(false);
        }
        catch (ToolgateException failed) when (round > 0)
        {
            // Tools have run, so starting over would repeat them.
            (failed.Messages, failed.ShouldRetry) = ([.. turns, .. failed.Messages], false);
            throw;
        }
    }

    private async Task<Message> AnswerAsync(ToolCall call, CancellationToken cancel)
    {
        if (tools.FirstOrDefault(tool => tool.Declaration.Name == call.Name) is not { } tool)
        {
            return Fail(call, null, "tool_unknown", $"There is no tool named {call.Name}.");
        }
        try
        {
            var content = await tool.Handler(call.Arguments, cancel).ConfigureAwait(false);
            failures.ExceptWith([(call.Name, call.Arguments), (call.Name, null)]);
            return Message.ResultOf(call, content);
        }
        catch (LocalTool.InvalidArgumentsException invalid)
        {
            return Fail(call, null, "invalid_arguments", invalid.Message);
        }
        catch (ToolFailureException failure)
        {
            return Fail(call, call.Arguments, "tool_failed", failure.Message);
        }
    }

    private Message Fail(ToolCall call, string? arguments, string reason, string message)
    {
        failures.Add((call.Name, arguments));
        return Message.ResultOf(call, message, new() { Reason = reason, Message = message });
    }

    private ToolgateException Stop(string reason, string message) =>
        new(422, reason, message) { RunId = replies[^1].Id, Messages = turns };

    private Reply Summary() => replies[^1] with
    {
        Status = failures.Count > 0 || replies.Any(reply => reply.Status == RunStatus.Degraded)
            ? RunStatus.Degraded
            : replies[^1].Status,
        Messages = turns,
        Warnings = [.. replies.SelectMany(reply => reply.Warnings).Distinct()],
        ToolCalls = [.. replies.SelectMany(reply => reply.ToolCalls)],
        Usage = replies.Select(reply => reply.Usage).Aggregate((sum, next) => new(
            next.FinishReason,
            sum.InputTokens + next.InputTokens,
            sum.OutputTokens + next.OutputTokens,
            sum.CacheReadTokens + next.CacheReadTokens,
            sum.CacheWriteTokens + next.CacheWriteTokens,
            sum.ReasoningTokens + next.ReasoningTokens,
            sum.CostUsd + next.CostUsd,
            sum.Estimated || next.Estimated)),
    };
}
