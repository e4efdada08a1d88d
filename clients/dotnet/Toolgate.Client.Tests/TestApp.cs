using System.Text.Json.Nodes;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Mvc;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Logging;

namespace Toolgate.Client.Tests;

/// <summary>
/// An app that serves the tools which tests/test_dotnet.py has stored, and poses as a faulty gateway.
/// </summary>
internal sealed class TestApp(WebApplication web) : IAsyncDisposable
{
    public const string Token = "the-test-app's-own-token";

    public string Url => web.Urls.First();

    public IConfiguration Settings => web.Configuration.GetSection("Ai:Gateway");

    /// <summary>One model for each upstream dialect.</summary>
    public string[] Models => web.Configuration["Models"]!.Split(',');

    public static async Task<TestApp> StartAsync()
    {
        var builder = WebApplication.CreateSlimBuilder();
        builder.Logging.ClearProviders();
        builder.WebHost.UseUrls("http://127.0.0.1:0");
        builder.Configuration.AddInMemoryCollection([new("Ai:Gateway:CallbackToken", $"{Token}\n")]);
        builder.Services.AddToolgate(builder.Configuration.GetSection("Ai:Gateway"));
        builder.Services.AddControllers();
        var web = builder.Build();
        web.MapControllers();
        web.MapGroup("/tools").RequireToolToken().MapGet("/stock", (string shop) => $"12 in {shop}");
        web.MapPost("/tools/refund", () => "Refunded.").RequireToolToken();
        web.MapPost("/tools/export", () => Results.Accepted()).RequireToolToken();
        web.MapPost("/redirecting/api/v1/generate", () => Results.Redirect("/tools/stock", preserveMethod: true));
        web.MapPost("/cut/api/v1/generate", () => Results.Text(
            """data: {"type":"not.yet.invented","runId":"run_1","data":{}}""" + "\n\n", "text/event-stream"));
        await web.StartAsync();
        return new(web);
    }

    /// <summary>A client as an app gets it, with some settings changed.</summary>
    public ToolgateClient Client(Recorder? recorder = null, params (string Name, string Value)[] changes)
    {
        var settings = new ConfigurationBuilder()
            .AddConfiguration(Settings)
            .AddInMemoryCollection([new("CallbackUrl", Url)])
            .AddInMemoryCollection(changes.Select(change => KeyValuePair.Create(change.Name, (string?)change.Value)));
        var services = new ServiceCollection();
        var http = services.AddToolgate(settings.Build());
        if (recorder is not null)
        {
            http.AddHttpMessageHandler(() => recorder);
        }
        return services.BuildServiceProvider().GetRequiredService<ToolgateClient>();
    }

    public ValueTask DisposeAsync() => web.DisposeAsync();
}

/// <summary>Keeps what went over the wire.</summary>
internal sealed class Recorder : DelegatingHandler
{
    public List<(HttpRequestMessage Request, JsonNode? Sent, JsonNode Received)> Exchanges { get; } = [];

    protected override async Task<HttpResponseMessage> SendAsync(
        HttpRequestMessage request, CancellationToken cancellationToken)
    {
        var sent =
            request.Content is null ? null : JsonNode.Parse(await request.Content.ReadAsStringAsync(cancellationToken));
        var response = await base.SendAsync(request, cancellationToken);
        Exchanges.Add((request, sent, JsonNode.Parse(await response.Content.ReadAsStringAsync(cancellationToken))!));
        return response;
    }
}

[ApiController]
[RequireToolToken("X-Other-Token")]
public sealed class PriceController : ControllerBase
{
    [HttpGet("/tools/price")]
    public IActionResult Get() => Ok("9 euros");
}
