using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Options;

namespace Toolgate;

public static class Registration
{
    /// <summary>
    /// Registers <see cref="ToolgateClient"/>, with its <see cref="ToolgateOptions"/> from a section of any name.
    /// A missing or malformed setting stops the app's start.
    /// </summary>
    public static IHttpClientBuilder AddToolgate(this IServiceCollection services, IConfiguration section)
    {
        var prefix = section is IConfigurationSection named ? $"{named.Path}:" : "";
        services.AddOptions<ToolgateOptions>().Bind(section).ValidateOnStart();
        services.AddSingleton<IValidateOptions<ToolgateOptions>>(new Validation(prefix));
        return services
            // The gateway limits a run's time. The default 100 seconds would cancel runs that it allows.
            .AddHttpClient(nameof(ToolgateClient), http => http.Timeout = Timeout.InfiniteTimeSpan)
            .ConfigurePrimaryHttpMessageHandler(() => new SocketsHttpHandler
            {
                // A redirect would carry the callback token to another host.
                AllowAutoRedirect = false,
                UseCookies = false,
                ConnectTimeout = TimeSpan.FromSeconds(10),
                PooledConnectionLifetime = TimeSpan.FromMinutes(2),
            })
            .AddTypedClient((http, provider) => new ToolgateClient(http, provider.ToolgateOptions()));
    }

    internal static ToolgateOptions ToolgateOptions(this IServiceProvider services) =>
        services.GetRequiredService<IOptionsMonitor<ToolgateOptions>>().CurrentValue;

    private sealed class Validation(string prefix) : IValidateOptions<ToolgateOptions>
    {
        public ValidateOptionsResult Validate(string? name, ToolgateOptions options) =>
            options.Problems().Select(problem => prefix + problem).ToList() is { Count: > 0 } problems
                ? ValidateOptionsResult.Fail(problems)
                : ValidateOptionsResult.Success;
    }
}
