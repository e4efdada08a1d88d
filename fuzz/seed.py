"""Fills corpus/ from the wire crate's samples, and from ../shared/recordings where that is there."""

import base64
import hashlib
import json
from pathlib import Path

HERE = Path(__file__).resolve().parent
SAMPLES = HERE.parent / "crates/wire/tests/dialects/samples"
RECORDINGS = HERE.parent.parent / "shared/recordings"

# An input's first bytes choose a model and a delivery or a route, as invariants.rs and clients.rs list them.
DIALECTS = ["anthropic", "openai-chat", "openai-responses", "gemini", "bedrock", "cohere", "mistral"]
MODELS = 13
ROUTES = ["chat", "responses", "messages", "embeddings"]
ROUTE_OF_DIALECT = {"openai-chat": 0, "openai-responses": 1, "anthropic": 2}
WHOLE, STREAM, EVENTS, FRAME, ERROR = range(5)
MAX_BYTES = 8192


def add(target: str, choices: list[int], body: bytes) -> None:
    seed = bytes(choices) + body
    if len(seed) <= MAX_BYTES:
        folder = HERE / "corpus" / target
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def add_recording(model: int, line: str) -> None:
    recording = json.loads(line)
    encoded = recording.get("bodyBase64")
    body = base64.b64decode(encoded) if encoded else recording["body"].encode()
    delivery = ERROR if recording["status"] != 200 else STREAM if recording["stream"] else WHOLE
    add("reply", [model, delivery, 29], body)
    if (route := ROUTE_OF_DIALECT.get(recording["dialect"])) is not None:
        add("client", [len(line) % MODELS, route], json.dumps(recording["request"]).encode())
    if recording["dialect"] == "anthropic":
        declared = [tool for tool in recording["request"].get("tools", []) if "input_schema" in tool]
        tools = [{"name": tool["name"], "parameters": tool["input_schema"], "strict": True} for tool in declared]
        add("request", [len(line) % MODELS, 0], json.dumps({"tools": tools}).encode())


def main() -> None:
    for model in range(MODELS):
        add("request", [model, 0], (SAMPLES / "request.json").read_bytes())
        for route, name in enumerate(ROUTES):
            add("client", [model, route], (SAMPLES / f"client-{name}.json").read_bytes())
    for text in (SAMPLES / "calls-in-text.txt").read_bytes().split(b"\n\n"):
        add("text", [2], text)
    headers = b"\x0d:message-type\x07\x00\x09exception\x0f:exception-type\x07\x00\x0athrottling"
    add("reply", [DIALECTS.index("bedrock"), FRAME, len(headers)], headers + b'{"message":"Slow down"}')
    for model, dialect in enumerate(DIALECTS):
        if (sample := SAMPLES / f"{dialect}.jsonl").exists():
            whole, events = sample.read_bytes().split(b"\n", 1)
            add("reply", [model, WHOLE, 29], whole)
            add("reply", [model, EVENTS, 29], events)
        if (recordings := RECORDINGS / f"{dialect}.jsonl").exists():
            for line in recordings.read_bytes().splitlines():
                add_recording(model, line.decode())


if __name__ == "__main__":
    main()
