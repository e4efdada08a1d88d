namespace Toolgate.Client.Tests;

internal static class RunTests
{
    private static readonly FlowRequest InOslo =
        new() { Parameters = new Dictionary<string, object?> { ["shop"] = "Oslo" } };

    public static async Task AFlowCallsBackAndItsRecordCanBeRead(TestApp app)
    {
        var request = InOslo with { Tags = ["a"], CustomerId = "c", IdempotencyKey = "once", OnToolFailure =
            OnToolFailure.Abort };
        var run = await app.Client().RunFlowAsync("restock", request);
        Assert.That(run.Output.Contains("12 in Oslo") && run.Output.Contains("9 euros"), run.Output);
        Assert.Equal(run.Output, run.Text);
        Assert.Equal(run.Id, (await app.Client().RunFlowAsync("restock", request)).Id);

        var record = await app.Client().GetRunAsync(run.Id);
        Assert.Equal((RunStatus.Succeeded, "restock", 1, "c", app.Url),
            (record.Status, record.Flow, record.Version, record.CustomerId, record.CallbackOrigin));
        Assert.Equal(($"{app.Url}/tools/stock?shop=Oslo", "callerSupplied"),
            (record.ToolCalls[0].TargetUrl, record.ToolCalls[0].OriginSource));
        Assert.Equal(2, record.Responses.Count);
    }

    public static async Task ADegradedRunCanBeAnException(TestApp app)
    {
        var run = await app.Client(null, ("CallbackToken", "not-the-token")).RunFlowAsync("restock", InOslo);
        Assert.Equal((RunStatus.Degraded, 401), (run.Status, run.ToolCalls[0].HttpStatus));
        await Assert.Throws<DegradedRunException>(() => Task.FromResult(run.EnsureNotDegraded()));

        var strict = app.Client(null, ("CallbackUrl", ""), ("ThrowOnDegraded", "true"));
        var thrown = await Assert.Throws<DegradedRunException>(() => strict.RunFlowAsync("restock", InOslo));
        Assert.Equal("callback_origin_missing", thrown.Reply.ToolCalls[0].Failure?.Reason);
        await Assert.Throws<DegradedRunException>(
            () => strict.StreamFlowAsync("restock", InOslo).ToListAsync().AsTask());
        Assert.Equal(RunStatus.Degraded, (await strict.GetRunAsync(run.Id)).Status);
    }

    public static async Task AnErrorHasItsReason(TestApp app)
    {
        var missing = await Assert.Throws<ToolgateException>(() => app.Client().RunFlowAsync("restock"));
        Assert.Equal((422, "parameter_missing", false), (missing.Code, missing.Reason, missing.ShouldRetry));
        Assert.Equal("flow_not_found", (await Assert.Throws<ToolgateException>(
            () => app.Client().RunFlowAsync("a/b?c"))).Reason);
        Assert.Equal(401, (await Assert.Throws<ToolgateException>(
            () => app.Client(null, ("ApiKey", "wrong")).GetRunAsync("a"))).Code);

        var aborting = app.Client(null, ("CallbackToken",
            "not-the-token")).StreamFlowAsync("restock", InOslo with { OnToolFailure = OnToolFailure.Abort });
        var aborted = await Assert.Throws<ToolgateException>(() => aborting.ToListAsync().AsTask());
        Assert.That(aborted is { Reason: "tool_failed", Messages.Count: > 0, RunId: not null, ShouldRetry: false });
        Assert.Equal("tool_failed", (await app.Client().GetRunAsync(aborted.RunId!)).Error?.Reason);
    }

    public static async Task AStreamTellsOfEachStep(TestApp app)
    {
        var events =
            await app.Client().StreamFlowAsync("restock", InOslo with { OverrideModel = app.Models[0] }).ToListAsync();
        var run = (Run)((RunCompleted)events[^1]).Reply;
        Assert.Equal(run.Id, ((RunStarted)events[0]).Id);
        Assert.Equal(run.Output, string.Concat(events.OfType<ContentDelta>().Select(delta => delta.Value)));
        Assert.Equal(run.Messages.Count, events.OfType<MessageAdded>().Count());
        Assert.Equal("stock", events.OfType<ToolCallDelta>().First().Name);
        Assert.Equal(events.OfType<ToolStarted>().Single().Call.Id, events.OfType<ToolCompleted>().Single().Call.Id);

        var pixel = Convert.FromBase64String("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==");
        var question = Message.User("Résumé 🚲", Document.FromText("notes.txt", "Buy milk."),
            Document.FromBytes("dot.png", "image/png", pixel));
        events = await app.Client().StreamAsync(new() { Model = app.Models[0], Messages = [question] }).ToListAsync();
        var reply = ((RunCompleted)events[^1]).Reply;
        Assert.That(reply.Text.Contains("Résumé 🚲"), reply.Text);
        Assert.Equal(2, (await app.Client().GetRunAsync(reply.Id)).Input[0].Documents?.Count);
    }
}
