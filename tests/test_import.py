"""Imported tools send requests that openapi-core, which shares no code with the gateway, accepts."""

import contextlib
import http.server
import json
import re
import subprocess
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import harness
import jsonschema
import openapi_core
import pytest
import qs_codec
import yaml
from openapi_core.testing import MockRequest
from werkzeug.datastructures import ImmutableMultiDict

SAMPLES = harness.ROOT.parent / "shared" / "samples" / "openapi"
DOCUMENTS = [harness.ROOT / "crates/toolgate/tests/e2e/cli/styles.openapi.yaml", *sorted(SAMPLES.glob("*"))]
FORM = "application/x-www-form-urlencoded"
FORMATS = {
    "uuid": "3fa85f64-5717-4562-b3fc-2c963f66afa6",
    "date-time": "2027-01-02T03:04:05Z",
    "date": "2027-01-02",
    "duration": "PT1H",
    "email": "ada@shop.test",
    "uri": "https://shop.test/",
}

Json = dict[str, Any]


def samples(schema: Any, root: Json, depth: int = 0) -> Iterator[Any]:
    """Values that may fit the schema. Objects near the top have their optional properties too."""
    if not isinstance(schema, dict) or depth > 12:
        return
    rest = {key: value for key, value in schema.items() if key not in ("$ref", "anyOf", "oneOf", "allOf")}
    parts = [root["$defs"][schema["$ref"].split("/")[-1]]] if "$ref" in schema else schema.get("allOf", [])
    if branches := schema.get("anyOf") or schema.get("oneOf") or parts[:1]:
        for branch in branches:
            properties = rest.get("properties", {}) | branch.get("properties", {})
            required = rest.get("required", []) + branch.get("required", [])
            more = {"allOf": parts[1:], "properties": properties, "required": required}
            yield from samples({**rest, **branch, **{key: it for key, it in more.items() if it}}, root, depth)
        return
    kind = schema.get("type", "object" if "properties" in schema else "string")
    match kind[0] if isinstance(kind, list) else kind:
        case _ if "const" in schema or "enum" in schema:
            yield from schema.get("enum", [schema.get("const")])
        case "object":
            for is_full in (depth < 3, False):
                chosen = {
                    key: it
                    for key, it in schema.get("properties", {}).items()
                    if is_full or key in schema.get("required", [])
                }
                values = {key: sample(it, root, depth + 1) for key, it in chosen.items()}
                yield {
                    key: it
                    for key, it in values.items()
                    if it not in (None, {}, []) or key in schema.get("required", [])
                }
        case "array":
            yield [sample(schema.get("items", {}), root, depth + 1)] * schema.get("minItems", 1)
        case "integer" | "number":
            yield from [1, schema.get("minimum", schema.get("exclusiveMinimum", 0) + 1)]
        case "boolean":
            yield True
        case "string":
            yield from [FORMATS.get(schema.get("format", ""), "a b&c=é"), "abc", *schema.get("examples", [])]


def sample(schema: Any, root: Json, depth: int = 0) -> Any:
    checker = jsonschema.Draft202012Validator({"allOf": [schema], "$defs": root.get("$defs", {})})
    return next((value for value in samples(schema, root, depth) if checker.is_valid(value)), None)


@contextlib.contextmanager
def recorder() -> Iterator[tuple[str, list[MockRequest]]]:
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body, url = self.rfile.read(int(self.headers.get("content-length", 0))), urllib.parse.urlsplit(self.path)
            headers = dict(self.headers)
            request = MockRequest("http://api.test", self.command, urllib.parse.unquote(url.path), headers=headers)
            request.body, request.content_type = body, self.headers.get("content-type", "")
            request.parameters.query = ImmutableMultiDict(urllib.parse.parse_qsl(url.query, keep_blank_values=True))
            requests.append(request)
            self.send_response(204)
            self.end_headers()

        do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

        def log_message(self, *_: object) -> None:
            pass

    with harness.app(Handler) as origin:
        yield origin, requests


def validator(path: Path) -> openapi_core.OpenAPI:
    """It cannot read lists or nesting in `deepObject`, so it gets those as JSON. See `decode_brackets`."""

    def adapt(node: Json) -> Json:
        # It takes a discriminator for a constraint, and the host and the credentials are not the document's to choose.
        node = {key: value for key, value in node.items() if key not in ("discriminator", "security", "servers")}
        if node.get("style") == "deepObject" and "schema" in node:
            if not re.search(r'"type": "(array|object)"|\$ref', json.dumps(node["schema"])):
                return node | {"style": "form"}
            content = {"application/json": {"schema": node["schema"]}}
            return {"name": node["name"], "in": "query", "required": node.get("required", False), "content": content}
        if "deepObject" in json.dumps(node.get(FORM, {}).get("encoding", {})):
            return {"application/json": {"schema": node[FORM]["schema"]}}
        return node

    document = json.loads(json.dumps(yaml.load(path.read_text(), yaml.CSafeLoader), default=str), object_hook=adapt)
    as_text = {"application/sdp": lambda value, **_: value.decode()}
    config = openapi_core.Config(spec_validator_cls=None, extra_media_type_deserializers=as_text)
    return openapi_core.OpenAPI.from_dict(document, config=config)


def decode_brackets(request: MockRequest, tool: Json, arguments: Json) -> None:
    """Has qs-codec read what is in `deepObject`. If that is the arguments, they take its place as JSON."""

    def as_text(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: as_text(it) for key, it in value.items() if as_text(it) not in ({}, [])}
        if isinstance(value, list):
            return [as_text(it) for it in value if as_text(it) != {}]
        return value if isinstance(value, str) else json.dumps(value)

    def typed(encoded: str, given: Json) -> Json:
        assert qs_codec.decode(encoded, qs_codec.DecodeOptions(depth=20, parameter_limit=10_000)) == as_text(given)
        return given

    deep = {name for name, style in tool.get("styles", {}).items() if style["style"] == "deepObject"}
    in_url = {name for name in arguments if f"[[{name}]]" in tool["webUrl"]}
    pairs = list(request.parameters.query.items(multi=True))
    nested = [pair for pair in pairs if pair[0].split("[")[0] in deep]
    values = typed(urllib.parse.urlencode(nested), {name: arguments[name] for name in in_url & deep})
    plain = [pair for pair in pairs if pair not in nested]
    request.parameters.query = ImmutableMultiDict(plain + [(name, json.dumps(it)) for name, it in values.items()])
    if request.content_type == FORM and any(f"[[{name}]]" not in tool["webUrl"] for name in deep):
        fields = typed(request.body.decode(), {name: it for name, it in arguments.items() if name not in in_url})
        request.body, request.content_type = json.dumps(fields).encode(), "application/json"


def call(gateway: harness.Gateway, origin: str, name: str, arguments: Json) -> Json:
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    headers = {"x-api-key": gateway.key, "content-type": "application/json", "x-shuttle-callback-url": origin}
    request = urllib.request.Request(f"{gateway.url}/api/mcp/tools", json.dumps(message).encode(), headers)
    with urllib.request.urlopen(request, timeout=60) as response:
        return dict(json.load(response)["result"])


@pytest.mark.parametrize("path", DOCUMENTS, ids=lambda path: path.name)
def test_every_operation_but_an_upload_sends_a_valid_request(path: Path, tmp_path: Path) -> None:
    with harness.serve(tmp_path) as gateway, recorder() as (origin, requests):
        options = ["--base-path", "/", "--json", "--url", gateway.url, "--key", gateway.key]
        command = [harness.BUILT / "toolgate", "import", "openapi", path, *options]
        imported = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
        assert all("uploads a file" in each["message"] for each in imported["skipped"])
        gateway.api("PUT", "/settings/callback-origins", {"origins": [origin]})

        api, tools, problems = validator(path), gateway.api("GET", "/tools")["data"], []
        for tool in tools:
            arguments = sample(tool["parameters"], tool["parameters"])
            try:
                result = call(gateway, origin, tool["name"], arguments)
                assert not result["isError"], result["content"]
                decode_brackets(requests[-1], tool, arguments)
                api.validate_request(requests[-1])
            except (AssertionError, openapi_core.exceptions.OpenAPIError) as error:
                problems.append(f"{tool['name']}: {error!r:.300} {str(error.__cause__)[-300:]}")
        assert tools and not problems, f"{len(problems)} of {len(tools)}:\n" + "\n".join(problems)
