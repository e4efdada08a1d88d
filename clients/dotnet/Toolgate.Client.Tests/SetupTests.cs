using System.Net;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Mvc;
using Microsoft.AspNetCore.Mvc.Filters;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Options;

namespace Toolgate.Client.Tests;

internal static class SetupTests
{
    public static async Task ABadSettingIsNamed(TestApp app)
    {
        foreach (var change in new[] { ("BaseUrl", "gateway:4747"),
            ("ApiKey", " "), ("CallbackUrl", "/tools"), ("CallbackToken", "a\nb") })
        {
            var refusal = await Assert.Throws<OptionsValidationException>(
                () => Task.FromResult(app.Client(null, change)));
            Assert.That(refusal.Message.StartsWith(change.Item1, StringComparison.Ordinal), refusal.Message);
        }
    }

    public static async Task BothCallbackHeadersGoOnEveryRequest(TestApp app)
    {
        var recorder = new Recorder();
        var client = app.Client(recorder, ("BaseUrl", $" {app.Settings["BaseUrl"]}/ "));
        var reply = await client.GenerateAsync(new() { Model = "builtin/probe", Messages = [Message.User("Hello")] });
        await client.GetRunAsync(reply.Id);
        Assert.Equal(2, recorder.Exchanges.Count);
        foreach (var (request, _, _) in recorder.Exchanges)
        {
            Assert.Equal($"{app.Url}/", request.Headers.GetValues("X-Shuttle-Callback-Url").Single());
            Assert.Equal(TestApp.Token, request.Headers.GetValues("X-Shuttle-Callback-Token").Single());
        }
    }

    public static async Task OnlyTheTokenOpensATool(TestApp app)
    {
        using var http = new HttpClient();
        foreach (var (path, header) in
            new[] { ("/tools/stock?shop=a", "X-Tool-Token"), ("/tools/price", "X-Other-Token") })
        {
            foreach (var token in new[] { null, "", TestApp.Token[..^1], TestApp.Token + "x", TestApp.Token })
            {
                using var request = new HttpRequestMessage(HttpMethod.Get, app.Url + path);
                request.Headers.Add(token is null ? "X-Nothing" : header, token);
                var expected = token == TestApp.Token ? HttpStatusCode.OK : HttpStatusCode.Unauthorized;
                Assert.Equal(expected, (await http.SendAsync(request)).StatusCode);
            }
        }
    }

    public static Task WithNoTokenSetNothingOpensATool(TestApp _)
    {
        var services = new ServiceCollection().Configure<ToolgateOptions>(options => options.CallbackToken = "");
        var http = new DefaultHttpContext { RequestServices = services.BuildServiceProvider() };
        http.Request.Headers[ToolToken.DefaultHeader] = "";
        var context = new AuthorizationFilterContext(new(http, new(), new()), []);
        new RequireToolTokenAttribute().OnAuthorization(context);
        Assert.That(context.Result is UnauthorizedResult);
        return Task.CompletedTask;
    }

    public static async Task ARedirectIsNotFollowedAndAStreamMustEnd(TestApp app)
    {
        var request = new GenerateRequest { Model = "builtin/probe", Messages = [] };
        var redirected = await Assert.Throws<ToolgateException>(
            () => app.Client(null, ("BaseUrl", $"{app.Url}/redirecting")).GenerateAsync(request));
        Assert.Equal((307, "unexpected_response"), (redirected.Code, redirected.Reason));
        var cut = await Assert.Throws<ToolgateException>(
            () => app.Client(null, ("BaseUrl", $"{app.Url}/cut")).StreamAsync(request).ToListAsync().AsTask());
        Assert.Equal(("stream_broken", "run_1"), (cut.Reason, cut.RunId));
    }
}
