namespace Toolgate;

// Runs that go on in the background, or wait for something.
public sealed partial class ToolgateClient
{
    private static readonly TimeSpan PollInterval = TimeSpan.FromMilliseconds(500);

    /// <summary>A run's record, once it has ended or waits for something.</summary>
    public async Task<Run> WaitAsync(string id, CancellationToken cancel = default)
    {
        Run run;
        do
        {
            run = await ReadAsync<Run>($"{RunAt(id)}?wait=60", null, cancel).ConfigureAwait(false);
        }
        while (run.Status == RunStatus.Pending);
        return run;
    }

    /// <summary>
    /// The events of a background or waiting run, from its start or after an <see cref="RunEvent.EventId"/>, until it
    /// ends or waits.
    /// </summary>
    public IAsyncEnumerable<RunEvent> FollowAsync(string id, long? after = null, CancellationToken cancel = default) =>
        StreamAsync<Run>($"{RunAt(id)}/events{(after is null ? "" : $"?after={after}")}", null, cancel);

    /// <summary>Lets a call go ahead. <paramref name="by"/> names the person, for the record.</summary>
    public Task ApproveAsync(
        string runId, string callId, string? message = null, string? by = null, CancellationToken cancel = default) =>
        PostAsync($"{CallAt(runId, callId)}/decision", new { approve = true, message, by }, cancel);

    /// <summary>Refuses a call. The model is given the message.</summary>
    public Task DenyAsync(
        string runId, string callId, string? message = null, string? by = null, CancellationToken cancel = default) =>
        PostAsync($"{CallAt(runId, callId)}/decision", new { approve = false, message, by }, cancel);

    /// <summary>
    /// Answers an async tool's call. The ids came in <c>X-Shuttle-Run-Id</c> and <c>X-Shuttle-Tool-Call-Id</c>.
    /// </summary>
    public Task SendResultAsync(
        string runId, string callId, string content, Failure? failure = null, CancellationToken cancel = default) =>
        PostAsync($"{CallAt(runId, callId)}/result", new { content, failure }, cancel);

    /// <summary>Ends a run. The calls that were placed finish, and are recorded.</summary>
    public Task CancelAsync(string id, CancellationToken cancel = default) =>
        PostAsync($"{RunAt(id)}/cancel", new { }, cancel);

    /// <summary>Hands the callback token over again, to a run that waits for it after a gateway's restart.</summary>
    public Task ResumeAsync(string id, CancellationToken cancel = default) =>
        PostAsync($"{RunAt(id)}/resume", new { }, cancel);

    private static string CallAt(string runId, string callId) => $"{RunAt(runId)}/calls/{Uri.EscapeDataString(callId)}";

    private async Task PostAsync(string path, object body, CancellationToken cancel) =>
        (await SendAsync(path, body, cancel).ConfigureAwait(false)).Dispose();

    private async Task<Reply> EndOfAsync(Reply reply, CancellationToken cancel)
    {
        while (reply.Status is RunStatus.Pending or RunStatus.Waiting)
        {
            if (reply.WaitingFor.Any(wait => wait.Kind == "token"))
            {
                await ResumeAsync(reply.Id, cancel).ConfigureAwait(false);
            }
            if (reply.Status == RunStatus.Waiting)
            {
                await Task.Delay(PollInterval, cancel).ConfigureAwait(false);
            }
            reply = await WaitAsync(reply.Id, cancel).ConfigureAwait(false);
        }
        if (reply is Run { Error: { } error })
        {
            throw new ToolgateException((int)(error.Code ?? 502), error.Reason ?? "", error.Message)
            {
                RunId = reply.Id,
                Messages = reply.Messages,
            };
        }
        return reply;
    }
}
