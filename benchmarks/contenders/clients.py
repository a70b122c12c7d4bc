"""The SDKs' clients, on whichever HTTP back end is faster for the work."""

import importlib


def _sdk(work):
    return importlib.import_module("anthropic" if work.wire == "messages" else "openai")


def http_client(work):
    """aiohttp takes less CPU for each request, but one run does not repay its import."""
    return _sdk(work).DefaultAioHttpClient() if work.warm_up else None


def async_client(work, base_url):
    sdk = _sdk(work)
    client = sdk.AsyncAnthropic if work.wire == "messages" else sdk.AsyncOpenAI
    return client(base_url=base_url, http_client=http_client(work))


def sync_client(work, base_url):
    sdk = _sdk(work)
    return (sdk.Anthropic if work.wire == "messages" else sdk.OpenAI)(base_url=base_url)
