using System.ComponentModel;
using System.Text.Json;
using System.Text.Json.Nodes;
using System.Text.Json.Schema;

namespace Toolgate;

public static class Schema
{
    private static readonly JsonSchemaExporterOptions Exporting = new()
    {
        TreatNullObliviousAsNonNullable = true,
        TransformSchemaNode = Describe,
    };

    /// <summary>
    /// The JSON Schema of a type, in camel case, with the text of each <see cref="DescriptionAttribute"/>.
    /// </summary>
    public static JsonElement Of<T>() =>
        JsonSerializer.SerializeToElement(Json.App.GetJsonSchemaAsNode(typeof(T), Exporting));

    private static JsonNode Describe(JsonSchemaExporterContext context, JsonNode schema)
    {
        // On a positional record, an attribute lands on the constructor's parameter.
        var property = context.PropertyInfo;
        var description = new[] { property?.AttributeProvider, property?.AssociatedParameter?.AttributeProvider }
            .SelectMany(holder => holder?.GetCustomAttributes(inherit: true).OfType<DescriptionAttribute>() ?? [])
            .FirstOrDefault();
        if (description is not null && schema is JsonObject fields)
        {
            fields["description"] = description.Description;
        }
        return schema;
    }
}
