using System.Runtime.CompilerServices;

namespace Toolgate.Client.Tests;

internal static class Assert
{
    public static void That(bool holds, [CallerArgumentExpression(nameof(holds))] string claim = "")
    {
        if (!holds)
        {
            throw new InvalidOperationException($"Not so: {claim}");
        }
    }

    public static void Equal<T>(T expected, T actual) =>
        That(EqualityComparer<T>.Default.Equals(expected, actual), $"{actual} is {expected}");

    public static async Task<TException> Throws<TException>(Func<Task> act)
        where TException : Exception
    {
        try
        {
            await act();
        }
        catch (TException expected)
        {
            return expected;
        }
        throw new InvalidOperationException($"No {typeof(TException).Name} was thrown.");
    }
}
