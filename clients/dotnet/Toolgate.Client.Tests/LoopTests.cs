using System.ComponentModel;
using System.Text.Json;
using System.Text.Json.Nodes;
using System.Text.Json.Serialization;

namespace Toolgate.Client.Tests;

internal static class LoopTests
{
    private enum Unit
    {
        Celsius,
        Fahrenheit,
    }

    private sealed record Place([Description("Its English name")] string City, Unit Unit, int? Days = null);

    private static readonly LocalTool Weather =
        LocalTool.Create("getWeather", "The weather now.", (Place place) => new { place.Unit, Sky = "☀ <clear>" });

    private static readonly JsonSerializerOptions Web =
        new(JsonSerializerDefaults.Web) { DefaultIgnoreCondition = JsonIgnoreCondition.WhenWritingNull };

    private static GenerateRequest Ask(string model) =>
        new() { Model = model, Messages = [Message.User("Weather in Lagos?")] };

    public static async Task MessagesGoBackAsTheyCameOnEveryDialect(TestApp app)
    {
        var signed = 0;
        foreach (var model in app.Models)
        {
            var recorder = new Recorder();
            var request = Ask(model) with { Parameters = new() { Reasoning = new("high") } };
            var reply = await app.Client(recorder).GenerateAsync(request, [Weather]);
            Assert.Equal(RunStatus.Succeeded, reply.Status);
            Assert.That(reply.Text.Contains("""{"unit":"Celsius","sky":"☀ <clear>"}"""),
                $"{model} saw the result: {reply.Text}");

            var received = recorder.Exchanges[0].Received["messages"]!.AsArray();
            var sentBack = recorder.Exchanges[1].Sent!["messages"]!.AsArray().Skip(1).SkipLast(1).ToList();
            Assert.That(
                received.Count == sentBack.Count && received.Zip(sentBack, JsonNode.DeepEquals).All(same => same));
            signed += received.Count(message => message!["data"]!.AsObject().Count > 0);
            Assert.Equal(recorder.Exchanges.Sum(exchange => (long)exchange.Received["usage"]!["inputTokens"]!),
                reply.Usage.InputTokens);
        }
        Assert.That(signed > 0);
    }

    public static Task UnknownFieldsSurviveAndASchemaIsDescribed(TestApp _)
    {
        const string Sent = """{"type":"toolCall","call":{"id":"a","name":"b","arguments":"{}","new":1},"data":{"z":[1.50,null]},"later":true}""";
        Assert.Equal(Sent, JsonSerializer.Serialize(JsonSerializer.Deserialize<Message>(Sent, Web), Web));
        var schema = JsonNode.Parse(Schema.Of<Place>().GetRawText())!;
        Assert.Equal(
            """{"type":"string","description":"Its English name"}""", schema["properties"]!["city"]!.ToJsonString());
        Assert.Equal("""["city","unit"]""", schema["required"]!.ToJsonString());
        return Task.CompletedTask;
    }

    public static async Task BothKindsOfToolShareALoopAndNoneRunsTwice(TestApp app)
    {
        var request = Ask("builtin/probe") with
        {
            ServerTools = ["stock"],
            Variables = new Dictionary<string, object?> { ["shop"] = "Oslo" },
            Parameters = new() { ToolUse = ToolUse.Any },
            IdempotencyKey = "both-kinds",
        };
        var reply = await app.Client().GenerateAsync(request, [Weather]);
        Assert.That(reply.Text.Contains("12 in Oslo") && reply.Text.Contains("Celsius"), reply.Text);
        Assert.Equal("stock", reply.ToolCalls.Single().Name);
        Assert.Equal(0, reply.OpenCalls.Count);
    }

    public static async Task AFailedToolDegradesTheLoopAndABugEscapesIt(TestApp app)
    {
        static LocalTool Throwing(Exception exception) =>
            LocalTool.Create(
                "getWeather", "Fails.", (Place _, CancellationToken _) => Task.FromException<string>(exception));
        var (request, offline) = (Ask("builtin/probe"), Throwing(new ToolFailureException("The station is offline.")));
        var reply = await app.Client().GenerateAsync(request, [offline]);
        Assert.That(reply.Status == RunStatus.Degraded && reply.Text.Contains("offline"));
        var degraded = await Assert.Throws<DegradedRunException>(
            () => app.Client(null, ("ThrowOnDegraded", "true")).GenerateAsync(request, [offline]));
        Assert.That(degraded.Message.Contains("offline"));
        var aborted = await Assert.Throws<ToolgateException>(
            () => app.Client().GenerateAsync(request with { OnToolFailure = OnToolFailure.Abort }, [offline]));
        Assert.Equal("tool_failed", aborted.Reason);
        await Assert.Throws<FormatException>(
            () => app.Client().GenerateAsync(request, [Throwing(new FormatException())]));

        var undeclared = Weather with { Declaration = new("getWeather") };
        reply = await app.Client().GenerateAsync(request, [undeclared]);
        Assert.Equal(
            "invalid_arguments", reply.Messages.Single(message => message.Result is not null).Result?.Failure?.Reason);
        var limited = await Assert.Throws<ToolgateException>(
            () => app.Client().GenerateAsync(request, [Weather], maxRounds: 0));
        Assert.Equal("tool_limit_reached", limited.Reason);
    }

    public static async Task AnAnswerIsHeldToAType(TestApp app)
    {
        var reply = await app.Client().GenerateAsync(Ask(app.Models[0]) with { ResponseSchema = Schema.Of<Place>() });
        Assert.Equal(new Place("sample", Unit.Celsius), reply.Parse<Place>());
    }
}
