using System.Security.Cryptography;
using System.Text;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Mvc;
using Microsoft.AspNetCore.Mvc.Filters;

namespace Toolgate;

/// <summary>Lets only the gateway call this app's tools. With no <c>CallbackToken</c> set, nobody can.</summary>
public static class ToolToken
{
    public const string DefaultHeader = "X-Tool-Token";

    /// <summary>Answers 401 unless <paramref name="header"/> holds the callback token.</summary>
    public static TBuilder RequireToolToken<TBuilder>(this TBuilder endpoints, string header = DefaultHeader)
        where TBuilder : IEndpointConventionBuilder =>
        endpoints.AddEndpointFilter(async (context, next) =>
            IsShown(context.HttpContext, header) ? await next(context).ConfigureAwait(false) : Results.Unauthorized());

    internal static bool IsShown(HttpContext context, string header) =>
        context.RequestServices.ToolgateOptions().CallbackToken is { } token
        && context.Request.Headers[header] is [{ } shown]
        && CryptographicOperations.FixedTimeEquals(Digest(shown), Digest(token));

    // Digests are all of one length, so the comparison does not give away the token's.
    private static byte[] Digest(string text) => SHA256.HashData(Encoding.UTF8.GetBytes(text));
}

/// <summary>What <see cref="ToolToken.RequireToolToken"/> does, for a controller or an action.</summary>
[AttributeUsage(AttributeTargets.Class | AttributeTargets.Method)]
public sealed class RequireToolTokenAttribute(string header = ToolToken.DefaultHeader) : Attribute, IAuthorizationFilter
{
    public string Header { get; } = header;

    public void OnAuthorization(AuthorizationFilterContext context)
    {
        if (!ToolToken.IsShown(context.HttpContext, Header))
        {
            context.Result = new UnauthorizedResult();
        }
    }
}
