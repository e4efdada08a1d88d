namespace Toolgate.Client.Tests;

internal static class WaitingTests
{
    private static GenerateRequest Using(string tool) =>
        new() { Model = "builtin/probe", Messages = [Message.User("Go.")], ServerTools = [tool] };

    public static async Task AStreamGoesOnAfterAnApproval(TestApp app)
    {
        var client = app.Client();
        var last = (RunWaiting)await client.StreamAsync(Using("refund") with { Background = true }).LastAsync();
        var wait = last.Reply.WaitingFor.Single();
        Assert.Equal(("approval", $"{app.Url}/tools/refund", 0), (wait.Kind, wait.TargetUrl, last.Reply.OpenCalls.Count));

        await client.ApproveAsync(wait.RunId, wait.CallId, by: "Ada");
        var rest = await client.FollowAsync(wait.RunId, last.EventId).ToListAsync();
        var reply = ((RunCompleted)rest[^1]).Reply;
        Assert.That(reply.Text.Contains("Refunded.") && !rest.OfType<RunStarted>().Any(), reply.Text);
        Assert.Equal("Ada", reply.ToolCalls[0].Approval?.By);
        Assert.Equal(409, (await Assert.Throws<ToolgateException>(() => client.DenyAsync(wait.RunId, wait.CallId))).Code);
    }

    public static async Task AWaitEndsByADenialAResultOrACancel(TestApp app)
    {
        var client = app.Client();
        async Task<Run> After(string tool, Func<Wait, Task> act)
        {
            var started = await client.GenerateAsync(Using(tool) with { Background = true });
            await act((await client.WaitAsync(started.Id)).WaitingFor.Single());
            return await client.WaitAsync(started.Id);
        }

        var denied = await After("refund", wait => client.DenyAsync(wait.RunId, wait.CallId, "Too late."));
        Assert.That(denied is { Status: RunStatus.Succeeded } && denied.Text.Contains("Too late."), denied.Text);
        var exported = await After("export", wait => client.SendResultAsync(wait.RunId, wait.CallId, "12 rows"));
        Assert.That(exported.Text.Contains("12 rows"), exported.Text);
        Assert.Equal(RunStatus.Cancelled, (await After("refund", wait => client.CancelAsync(wait.RunId))).Status);
    }
}
