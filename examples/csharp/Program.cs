// A shop that serves its own tool, and runs a flow that calls it. See ../README.md.

using System.Security.Cryptography;
using Toolgate;

var builder = WebApplication.CreateSlimBuilder(args);
var origin = $"http://127.0.0.1:{builder.Configuration["PORT"] ?? "8000"}";

// A real app keeps this section in appsettings.json and its secret store.
builder.Configuration.AddInMemoryCollection(new Dictionary<string, string?>
{
    ["Toolgate:BaseUrl"] = builder.Configuration["TOOLGATE_URL"],
    ["Toolgate:ApiKey"] = builder.Configuration["TOOLGATE_API_KEY"],
    ["Toolgate:CallbackUrl"] = origin,
    ["Toolgate:CallbackToken"] = RandomNumberGenerator.GetHexString(64),
    // A degraded run has an answer too, but the model gave it without the tool's help.
    ["Toolgate:ThrowOnDegraded"] = "true",
});
builder.Services.AddToolgate(builder.Configuration.GetSection("Toolgate"));
var app = builder.Build();

string[] categories = ["Footwear > Running > Trail"];
app.MapGet("/tools/search", (string q) => new { product = q, categories }).RequireToolToken();

app.MapPost("/categorize", async (string item, ToolgateClient toolgate, CancellationToken cancel) =>
{
    try
    {
        var parameters = new Dictionary<string, object?> { ["item"] = item };
        var run = await toolgate.RunFlowAsync("categorize", new() { Parameters = parameters }, cancel);
        return Results.Ok(new { answer = run.Output, runId = run.Id });
    }
    catch (ToolgateException failure)
    {
        return Results.Json(new { error = failure.Message }, statusCode: 502);
    }
});

app.Run(origin);
