using System.Text.Json;

namespace Toolgate;

/// <summary>A tool that runs in this process. <c>Handler</c> is given the arguments as JSON text.</summary>
public sealed record LocalTool(ToolDeclaration Declaration, Func<string, CancellationToken, Task<string>> Handler)
{
    /// <summary>
    /// A tool whose schema is that of <typeparamref name="TArguments"/>. A result that is not a string goes as JSON.
    /// </summary>
    public static LocalTool Create<TArguments, TResult>(
        string name, string description, Func<TArguments, CancellationToken, Task<TResult>> handler) =>
        new(new(name, description, Schema.Of<TArguments>()), async (arguments, cancel) =>
        {
            var result = await handler(Read<TArguments>(arguments), cancel).ConfigureAwait(false);
            return result as string ?? JsonSerializer.Serialize(result, Json.App);
        });

    /// <summary>The same, for a handler that waits for nothing.</summary>
    public static LocalTool Create<TArguments, TResult>(
        string name, string description, Func<TArguments, TResult> handler) =>
        typeof(TResult).GetMethod(nameof(Task.GetAwaiter)) is null
            ? Create(name, description, (TArguments given, CancellationToken _) => Task.FromResult(handler(given)))
            : throw new ArgumentException("An asynchronous handler also takes a CancellationToken.", nameof(handler));

    private static T Read<T>(string arguments)
    {
        try
        {
            return Json.Read<T>(arguments);
        }
        catch (JsonException problem)
        {
            throw new InvalidArgumentsException(problem);
        }
    }

    /// <summary>Apart from <see cref="JsonException"/>, which a handler may throw for reasons of its own.</summary>
    internal sealed class InvalidArgumentsException(JsonException problem)
        : Exception($"The arguments are not valid: {problem.Message} Correct them and call again.", problem);
}
