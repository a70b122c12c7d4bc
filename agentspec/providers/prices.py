"""What a reply costs."""

import importlib

from agentspec.core.provider import Provider, Reply, Request
from agentspec.core.stats import Price, Usage


def written_price(input: float, output: float, cached_input: float | None) -> Price:
    """From a spec's `prices`, in US dollars per million tokens."""
    cached = input if cached_input is None else cached_input

    def price(usage: Usage) -> float:
        fresh = usage.input_tokens - usage.cached_tokens
        produced = usage.output_tokens + usage.unlisted_tokens
        return (fresh * input + usage.cached_tokens * cached + produced * output) / 1e6

    return price


def listed_price(price_list: str, model: str) -> Price:
    """From the data that genai-prices ships with; nothing is fetched."""

    def price(usage: Usage) -> float | None:
        prices = importlib.import_module("genai_prices")
        try:
            tokens = prices.Usage(
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens + usage.unlisted_tokens,
                cache_read_tokens=usage.cached_tokens,
                cache_write_tokens=usage.cache_write_tokens,
            )
            return float(prices.calc_price(tokens, model, provider_id=price_list).total_price)
        except (LookupError, ValueError):
            return None

    return price


def with_price(provider: Provider, price: Price | None) -> Provider:
    async def complete(request: Request) -> Reply:
        reply = await provider(request)
        reply.price = price
        return reply

    return complete
