#!/usr/bin/env python3
"""Rewrites crates/wire/catalog/facts.json from the installed litellm and genai-prices.

    pip install genai-prices && pip install --no-deps litellm
    python scripts/refresh_catalog.py

litellm is never imported: only its data file is read.
"""

import json
import re
import tomllib
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

from genai_prices.data import providers as priced_providers
from genai_prices.types import TieredPrices

Entry = dict[str, Any]

CATALOG = Path(__file__).resolve().parent.parent / "crates/wire/catalog"
LITELLM_FILE = "litellm/model_prices_and_context_window_backup.json"
NOW = datetime.now(UTC)


@dataclass(frozen=True)
class Source:
    """Where a preset's models are found."""

    prefix: str
    """What litellm puts before a name."""
    litellm: str
    """Matches litellm's provider."""
    genai_prices: str
    wanted: str
    """Matches the names to list. The rest are retired, gated, duplicates or not for chat."""


GPT = r"gpt-(4o|4\.1|[5-9](\.\d+)?)(-(mini|nano|pro|codex|astra|sol|terra|luna))?"
GEMINI = r"gemini-(?!2\.5-(pro|flash$|flash-preview))(\d.*|(flash|flash-lite|pro)-latest)"
CLAUDE = r"claude-(?!(opus|sonnet)-4(-[01])?(-\d{8}|$)|sonnet-4-5)[a-z]+-\d[\d-]*"
SOURCES = {
    "anthropic": Source("", "anthropic", "anthropic", CLAUDE),
    "azure": Source("azure/", "azure", "azure", GPT),
    "bedrock": Source(
        "",
        "bedrock_converse",
        "aws",
        rf"global\.anthropic\.{CLAUDE}(-v1(:0)?)?|global\.(amazon|xai|zai|moonshotai)\..*|global\.openai\.{GPT}"
        r"|us\.(amazon|meta|writer|deepseek|mistral)\..*|(mistral\.m|qwen\.|minimax\.|openai\.gpt-oss-\d).*",
    ),
    "cohere": Source("", "cohere_chat", "cohere", r"command-.*"),
    "deepseek": Source("deepseek/", "deepseek", "deepseek", r"deepseek-(flash|v[4-9].*)"),
    "fireworks": Source(
        "fireworks_ai/",
        "fireworks_ai",
        "fireworks",
        r"accounts/fireworks/models/(deepseek-v[4-9]|glm-[5-9]|kimi-k[3-9]|minimax-m[3-9]|qwen[3-9]|gpt-oss|muse).*",
    ),
    "google": Source("gemini/", "gemini", "google", GEMINI),
    "groq": Source("groq/", "groq", "groq", r".*"),
    "mistral": Source("mistral/", "mistral", "mistral", r"(mistral-(large|medium|small)|ministral-\d+b|voxtral)-.*"),
    "openai": Source("", "openai", "openai", rf"{GPT}(-\d{{4}}-\d\d-\d\d)?"),
    "openrouter": Source("openrouter/", "openrouter", "openrouter", r"[^:]*"),
    "perplexity": Source("perplexity/", "perplexity", "perplexity", r"perplexity/.*"),
    "together": Source("together_ai/", "together_ai", "together", r".*/.*"),
    "vertex": Source("vertex_ai/", "vertex_ai.*", "google", f"{GEMINI}|{CLAUDE}"),
    "xai": Source("xai/", "xai", "x-ai", r"grok-\d[\d.]*(-(non-)?reasoning)?"),
}
NOT_FOR_CHAT = re.compile(r"tts|image|audio|live|computer-use|customtools|cyber|guard|spot")

# Our name for each rate, with litellm's and genai-prices'.
RATES = {
    "input": ("input_cost_per_token", "input_mtok"),
    "output": ("output_cost_per_token", "output_mtok"),
    "cacheRead": ("cache_read_input_token_cost", "cache_read_mtok"),
    "cacheWrite": ("cache_creation_input_token_cost", "cache_write_mtok"),
    "longCacheWrite": ("cache_creation_input_token_cost_above_1hr", "cache_write_1h_mtok"),
}
SERVICE_TIERS = ("flex", "priority", "ultrafast")
# What makes one model's name differ by region on Bedrock, and by date on Vertex.
REGION_OR_DATE = re.compile(r"^(global|us|us-gov|eu|apac|jp|au|ca|in)\.|@.*")


def stated(entry: Entry) -> Entry:
    return {key: value for key, value in entry.items() if value not in (None, {})}


def price(rates: dict[str, float], long_rates: dict[str, float], above: int | None) -> Entry | None:
    """The sources write 0 for a price that they do not know."""
    base, long = ({key: round(rate, 6) for key, rate in each.items() if rate} for each in (rates, long_rates))
    if "input" not in base or "output" not in base:
        return None
    return {**base, "longContext": {"aboveTokens": above, "price": base | long}} if above else dict(base)


def litellm_rates(entry: Entry, suffix: str = "") -> dict[str, float]:
    rates = {key.replace("_above_12hr", "_above_1hr"): rate for key, rate in entry.items()}
    return {ours: (rates.get(theirs + suffix) or 0) * 1e6 for ours, (theirs, _) in RATES.items()}


def multiplier(base: dict[str, float], other: dict[str, float]) -> float | None:
    """How many times the base the other rates are, if that is the same for all of them."""
    ratios = [other[key] / base[key] for key in base if base[key] and other[key]]
    is_whole = all(rates[key] for rates in (base, other) for key in ("input", "output"))
    return round(ratios[0], 4) if is_whole and max(ratios) < min(ratios) * 1.05 else None


def litellm_price(entry: Entry) -> Entry | None:
    base = litellm_rates(entry)
    tiers = (re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key) for key in entry)
    long = next(filter(None, tiers), None)
    tokens = price(base, litellm_rates(entry, long[1]), int(long[2]) * 1000) if long else price(base, {}, None)
    multipliers = {tier: multiplier(base, litellm_rates(entry, f"_{tier}")) for tier in SERVICE_TIERS}
    multipliers |= {name: entry.get("provider_specific_entry", {}).get(name) for name in ("fast", "us")}
    search = entry.get("search_context_cost_per_query", {}).get("search_context_size_medium")
    return tokens and stated({**tokens, "multipliers": stated(multipliers), "webSearch": search or None})


def other_names(name: str, entries: dict[str, Entry], listed: set[str]) -> Entry:
    """The unlisted names of the same model, each with what it multiplies the price by."""
    model, rates = REGION_OR_DATE.sub("", name), litellm_rates(entries.get(name, {}))
    others = [other for other in sorted(entries) if other not in listed and REGION_OR_DATE.sub("", other) == model]
    return stated({other: multiplier(rates, litellm_rates(entries[other])) for other in others})


def genai_facts(source: Source, name: str) -> tuple[Entry | None, int | None]:
    """A model's price and context window."""
    provider = next(provider for provider in priced_providers if provider.id == source.genai_prices)
    model = provider.find_model(name)
    if model is None:
        return None, None
    prices = model.get_prices(NOW)
    rates: dict[str, float] = {}
    long_rates: dict[str, float] = {}
    above = None
    for ours, (_, theirs) in RATES.items():
        rate = getattr(prices, theirs, None)
        if isinstance(rate, TieredPrices):
            if rate.tiers:
                long_rates[ours], above = float(rate.tiers[0].price), rate.tiers[0].start
            rate = rate.base
        rates[ours] = float(rate or 0)
    return price(rates, long_rates, above), model.context_window


def capabilities(entry: Entry) -> Entry:
    """An absent flag says nothing, and a present one may mean that litellm emulates the feature: only denials count."""

    def denied(*flags: str) -> bool:
        return any(entry.get(f"supports_{flag}") is False for flag in flags)

    return stated(
        {
            "toolUse": False if denied("function_calling") else None,
            "structuredOutput": False if denied("response_schema", "native_structured_output") else None,
            "reasoning": entry.get("supports_reasoning"),
            "mediaTypes": [] if denied("vision") else None,
        }
    )


def facts(source: Source, name: str, entry: Entry) -> Entry:
    # genai-prices matches names loosely, so it could give a newer model an older one's price.
    cost, context = (litellm_price(entry), entry.get("max_input_tokens")) if entry else genai_facts(source, name)
    limits = {"contextTokens": context, "outputTokens": entry.get("max_output_tokens")}
    return stated(
        {
            "limits": {key: int(tokens) for key, tokens in limits.items() if tokens},
            "price": cost,
            "capabilities": capabilities(entry),
        }
    )


def is_current(entry: Entry) -> bool:
    return (
        entry.get("mode") in ("chat", "responses")
        and "supports_function_calling" in entry
        and entry.get("deprecation_date", "9999") > NOW.date().isoformat()
    )


def models(preset: str, source: Source, litellm: dict[str, Entry]) -> dict[str, Entry]:
    entries = {
        key.removeprefix(source.prefix): entry
        for key, entry in sorted(litellm.items(), key=lambda item: item[0].startswith(source.prefix))
        if re.fullmatch(source.litellm, entry.get("litellm_provider", ""))
    }
    names = {
        name
        for name, entry in entries.items()
        if is_current(entry) and re.fullmatch(source.wanted, name) and not NOT_FOR_CHAT.search(name)
    }
    names.update(tomllib.loads((CATALOG / f"providers/{preset}.toml").read_text()).get("models", []))
    return {
        name: stated({**facts(source, name, entries.get(name, {})), "other_names": other_names(name, entries, names)})
        for name in sorted(names)
    }


def main() -> None:
    litellm = json.loads(distribution("litellm").locate_file(LITELLM_FILE).read_text())
    sections = []
    for preset, source in SOURCES.items():
        found = models(preset, source, litellm)
        # One model a line keeps a refresh easy to review.
        lines = ",\n".join(f"    {json.dumps(name)}: {json.dumps(each)}" for name, each in found.items())
        sections.append(f'  "{preset}": {{\n{lines}\n  }}')
        print(f"{preset}: {len(found)} models, {sum('price' not in each for each in found.values())} without a price")
    (CATALOG / "facts.json").write_text("{\n" + ",\n".join(sections) + "\n}\n")
    print(f"From litellm {version('litellm')} and genai-prices {version('genai-prices')}.")


if __name__ == "__main__":
    main()
