namespace Toolgate;

/// <summary>The client's settings. It is a class, because a record would print its secrets.</summary>
public sealed class ToolgateOptions
{
    /// <summary>Where the gateway is, without <c>/api/v1</c>.</summary>
    public Uri? BaseUrl { get; set; }

    public string? ApiKey { get; set => field = Tidy(value); }

    /// <summary>The origin at which the gateway reaches this app's tools.</summary>
    public Uri? CallbackUrl { get; set; }

    /// <summary>A secret of this app's own, which the gateway shows back on each call to one of its tools.</summary>
    public string? CallbackToken { get; set => field = Tidy(value); }

    /// <summary>Throws <see cref="DegradedRunException"/> in place of returning a degraded reply.</summary>
    public bool ThrowOnDegraded { get; set; }

    /// <summary>What is wrong, each beginning with the setting's name.</summary>
    internal IEnumerable<string> Problems()
    {
        if (!IsWebUrl(BaseUrl))
        {
            yield return $"{nameof(BaseUrl)} must be the gateway's http:// or https:// URL.";
        }
        if (ApiKey is null || !FitsHeader(ApiKey))
        {
            yield return $"{nameof(ApiKey)} must be a gateway key. `toolgate keys create` makes one.";
        }
        if (CallbackUrl is not null && !IsWebUrl(CallbackUrl))
        {
            yield return $"{nameof(CallbackUrl)} must be this app's http:// or https:// URL.";
        }
        if (CallbackToken is not null && !FitsHeader(CallbackToken))
        {
            yield return $"{nameof(CallbackToken)} must be printable ASCII, since it travels in a header.";
        }
    }

    private static bool IsWebUrl(Uri? url) => url is { IsAbsoluteUri: true, Scheme: "http" or "https" };

    private static bool FitsHeader(string text) => text.All(c => c is >= ' ' and <= '~');

    // A secret that was mounted from a file often ends in a line break.
    private static string? Tidy(string? text) => string.IsNullOrWhiteSpace(text) ? null : text.Trim();
}
