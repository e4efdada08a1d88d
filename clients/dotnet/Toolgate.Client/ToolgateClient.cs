using System.Net.Http.Json;
using System.Net.ServerSentEvents;
using System.Runtime.CompilerServices;
using System.Text.Json;

namespace Toolgate;

/// <summary>Talks to a gateway. It is safe to share between threads, and never repeats a request by itself.</summary>
public sealed partial class ToolgateClient
{
    private readonly HttpClient http;
    private readonly ToolgateOptions options;

    /// <summary>For use without <see cref="Registration.AddToolgate"/>.</summary>
    public ToolgateClient(HttpClient http, ToolgateOptions options)
    {
        if (options.Problems().FirstOrDefault() is { } problem)
        {
            throw new ArgumentException(problem, nameof(options));
        }
        (this.http, this.options) = (http, options);
    }

    /// <summary>
    /// One reply. If the model calls one of the request's own <c>Tools</c>, it ends with <see cref="Reply.OpenCalls"/>.
    /// </summary>
    public async Task<Reply> GenerateAsync(GenerateRequest request, CancellationToken cancel = default) =>
        Judged(await ReadAsync<Reply>("generate", request, cancel).ConfigureAwait(false));

    /// <summary>
    /// Runs the app's tools for the model until it answers. The reply holds the new turns and the usage of all rounds,
    /// under the last one's id. Only this process can run those tools, so the call lasts while a run waits.
    /// </summary>
    public async Task<Reply> GenerateAsync(
        GenerateRequest request, IReadOnlyList<LocalTool> tools, int maxRounds = 16, CancellationToken cancel = default)
    {
        var loop = new ToolLoop(tools, async round =>
            await EndOfAsync(await ReadAsync<Reply>("generate", round, cancel).ConfigureAwait(false), cancel)
                .ConfigureAwait(false));
        return Judged(await loop.RunAsync(request, maxRounds, cancel).ConfigureAwait(false));
    }

    public async Task<Run> RunFlowAsync(string flow, FlowRequest? request = null, CancellationToken cancel = default) =>
        Judged(await ReadAsync<Run>(RunsOf(flow), request ?? new(), cancel).ConfigureAwait(false));

    /// <summary>A run's record, whatever its status.</summary>
    public Task<Run> GetRunAsync(string id, CancellationToken cancel = default) =>
        ReadAsync<Run>(RunAt(id), null, cancel);

    public IAsyncEnumerable<RunEvent> StreamAsync(GenerateRequest request, CancellationToken cancel = default) =>
        StreamAsync<Reply>("generate", request with { Stream = true }, cancel);

    public IAsyncEnumerable<RunEvent> StreamFlowAsync(
        string flow, FlowRequest? request = null, CancellationToken cancel = default) =>
        StreamAsync<Run>(RunsOf(flow), (request ?? new()) with { Stream = true }, cancel);

    private static string RunsOf(string flow) => $"flows/{Uri.EscapeDataString(flow)}/runs";

    private static string RunAt(string id) => $"runs/{Uri.EscapeDataString(id)}";

    private TReply Judged<TReply>(TReply reply)
        where TReply : Reply => options.ThrowOnDegraded ? reply.EnsureNotDegraded() : reply;

    private async Task<TReply> ReadAsync<TReply>(string path, RunRequest? body, CancellationToken cancel)
    {
        using var response = await SendAsync(path, body, cancel).ConfigureAwait(false);
        return await ParseAsync<TReply>(response, cancel).ConfigureAwait(false);
    }

    private async IAsyncEnumerable<RunEvent> StreamAsync<TReply>(
        string path, RunRequest? body, [EnumeratorCancellation] CancellationToken cancel)
        where TReply : Reply
    {
        using var response = await SendAsync(path, body, cancel).ConfigureAwait(false);
        var stream = await response.Content.ReadAsStreamAsync(cancel).ConfigureAwait(false);
        var events = SseParser.Create(stream, (_, data) => JsonSerializer.Deserialize<Envelope>(data, Json.Api))
            .EnumerateAsync(cancel);
        string? runId = null;
        var isWaiting = false;
        await foreach (var item in events.ConfigureAwait(false))
        {
            if (item.Data is not var (type, id, data))
            {
                continue;
            }
            (runId, isWaiting) = (id, type == "run.waiting");
            T Data<T>() => data.Deserialize<T>(Json.Api) ?? throw new JsonException($"The event {type} has no data.");
            RunEvent? next = type switch
            {
                "run.started" => Data<RunStarted>(),
                "content.delta" => Data<ContentDelta>(),
                "reasoning.delta" => Data<ReasoningDelta>(),
                "toolCall.delta" => Data<ToolCallDelta>(),
                "message" => new MessageAdded(Data<Message>()),
                "tool.started" => new ToolStarted(Data<CallRecord>()),
                "tool.completed" => new ToolCompleted(Data<CallRecord>()),
                "tool.failed" => new ToolFailed(Data<CallRecord>()),
                "turn.restarted" => new TurnRestarted(),
                "run.waiting" => new RunWaiting(Data<TReply>()),
                "run.completed" => new RunCompleted(Judged(Data<TReply>())),
                "run.failed" => throw Data<ErrorBody>().ToException(null),
                _ => null,
            };
            if (next is not null)
            {
                yield return next with { EventId = long.TryParse(item.EventId, out var number) ? number : null };
            }
            if (next is RunCompleted)
            {
                yield break;
            }
        }
        if (!isWaiting)
        {
            throw new ToolgateException(502, "stream_broken", "The stream ended before its run did.") { RunId = runId };
        }
    }

    private async Task<HttpResponseMessage> SendAsync(string path, object? body, CancellationToken cancel)
    {
        var url = $"{options.BaseUrl?.AbsoluteUri.TrimEnd('/')}/api/v1/{path}";
        using var request = new HttpRequestMessage(body is null ? HttpMethod.Get : HttpMethod.Post, url);
        request.Content = body is null ? null : JsonContent.Create(body, body.GetType(), options: Json.Api);
        request.Headers.Authorization = new("Bearer", options.ApiKey);
        // A header holds only ASCII, so an international host goes in its Punycode form.
        var callbackUrl = options.CallbackUrl is { } own
            ? new UriBuilder(own) { Host = own.IdnHost }.Uri.AbsoluteUri
            : null;
        (string Name, string? Value)[] headers =
        [
            ("X-Shuttle-Callback-Url", callbackUrl),
            ("X-Shuttle-Callback-Token", options.CallbackToken),
            ("Idempotency-Key", (body as RunRequest)?.IdempotencyKey),
        ];
        foreach (var (name, value) in headers.Where(header => header.Value is not null))
        {
            request.Headers.Add(name, value);
        }

        var response = await http.SendAsync(request, HttpCompletionOption.ResponseHeadersRead, cancel)
            .ConfigureAwait(false);
        if (response.IsSuccessStatusCode)
        {
            return response;
        }
        using (response)
        {
            throw (await ParseAsync<ErrorBody>(response, cancel).ConfigureAwait(false)).ToException(response);
        }
    }

    private static async Task<T> ParseAsync<T>(HttpResponseMessage response, CancellationToken cancel)
    {
        try
        {
            return await response.Content.ReadFromJsonAsync<T>(Json.Api, cancel).ConfigureAwait(false)
                ?? throw new JsonException();
        }
        catch (JsonException cause)
        {
            var status = (int)response.StatusCode;
            var message = $"The answer ({status}) is not Toolgate's. Check BaseUrl, and any proxy in between.";
            throw new ToolgateException(status, "unexpected_response", message, cause);
        }
    }

    private sealed record Envelope(string Type, string RunId, JsonElement Data);

    private sealed record ErrorBody(int Code, string? RunId, IReadOnlyList<Message>? Messages)
    {
        public required string Reason { get; init; }

        public required string Message { get; init; }

        public ToolgateException ToException(HttpResponseMessage? response) => new(Code, Reason, Message)
        {
            RunId = RunId,
            Messages = Messages ?? [],
            // The gateway marks each error that must not be retried.
            ShouldRetry = response is not null
                && !(response.Headers.TryGetValues("x-should-retry", out var said) && said.Contains("false")),
            RetryAfter = response?.Headers.RetryAfter?.Delta,
        };
    }
}
