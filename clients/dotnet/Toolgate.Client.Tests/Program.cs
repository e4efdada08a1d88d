// Runs each public method of the test classes against a real gateway, which tests/test_dotnet.py starts.
// A test framework would need a package source.

using System.Reflection;
using Toolgate.Client.Tests;

await using var app = await TestApp.StartAsync();
var failed = 0;
foreach (var type in new[] { typeof(SetupTests), typeof(LoopTests), typeof(RunTests), typeof(WaitingTests) })
{
    foreach (var test in type.GetMethods(BindingFlags.Public | BindingFlags.Static))
    {
        try
        {
            await ((Task)test.Invoke(null, [app])!).WaitAsync(TimeSpan.FromSeconds(60));
            Console.WriteLine($"ok {test.Name}");
        }
        catch (Exception failure)
        {
            failed++;
            Console.WriteLine($"FAILED {test.Name}: {failure}");
        }
    }
}
return failed;
