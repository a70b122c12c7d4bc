"""An official SDK's client, given only the credentials that its address is meant to get."""

import importlib
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit, urlunsplit

import httpx2

from agentspec.core.errors import InputError, describe
from agentspec.core.secrets import Secrets
from agentspec.providers.endpoint import Endpoint
from agentspec.providers.failures import WireFailure
from agentspec.providers.http_client import http_client

_CLIENTS = {"anthropic": "AsyncAnthropic", "openai": "AsyncOpenAI"}
_HEADER_VALUE = re.compile(r"[\t -~]*")


class Connection:
    def __init__(self, endpoint: Endpoint, secrets: Secrets, *, many_requests: bool) -> None:
        name = "anthropic" if endpoint.provider == "anthropic" else "openai"
        self._sdk, self._prefix = importlib.import_module(name), name.upper()
        # How the HTTP client and the SDK report a reply that breaks off.
        self.read_errors = (httpx2.HTTPError, OSError, self._sdk.APIConnectionError)
        key, headers = self._read_key(endpoint), {k: v.strip() for k, v in endpoint.headers.items()}
        ambient = self._ambient_headers()
        url = urlsplit(endpoint.own_url or os.environ.get(f"{self._prefix}_BASE_URL", "").strip())
        for values in ({"key": key, "password": unquote(url.password or "")}, headers, ambient):
            secrets.add(values)
        _check_header_values({f"the key in {endpoint.key_variable}": key, **headers})
        self._address = f"{url.scheme}://{url.netloc.rpartition('@')[2]}" if url.netloc else name
        self._http = http_client(self._sdk, plain_http=url.scheme == "http", many_requests=many_requests)
        self._sent: dict[tuple[str, ...], partial[httpx2.Request]] = {}
        self._client = getattr(self._sdk, _CLIENTS[name])(
            # An explicit key, even a stand-in, stops the SDK from looking for another.
            api_key=key or (None if name == "anthropic" and not endpoint.own_url else "none"),
            base_url=urlunsplit(url._replace(query="")) or None,
            default_query=dict(httpx2.QueryParams(url.query)),
            max_retries=0,
            http_client=self._http,
            # We trace requests ourselves, with the same spans for every provider.
            **({"open_telemetry": False} if name == "anthropic" else {}),
        )
        self._headers: dict[str, Any] = {}
        if endpoint.own_url:
            unwanted = [*ambient, "OpenAI-Organization", "OpenAI-Project"]
            self._headers = {header.lower(): self._sdk.omit for header in unwanted}
            self._headers["authorization"] = f"Bearer {key}" if key else self._sdk.omit
        elif not key and not self._has_other_credentials(secrets):
            raise InputError(f"{endpoint.label} needs a key; set {endpoint.key_variable}")
        self._headers |= {header.lower(): value for header, value in headers.items()}

    @staticmethod
    def _read_key(endpoint: Endpoint) -> str:
        key = os.environ.get(endpoint.key_variable or "", "").strip()
        if endpoint.api_key_env and not key:
            raise InputError(
                f"{endpoint.label} needs a key; set {endpoint.api_key_env}, which api_key_env names"
            )
        return key

    def _ambient_headers(self) -> dict[str, str]:
        lines = (
            line.partition(":") for line in os.environ.get(f"{self._prefix}_CUSTOM_HEADERS", "").split("\n")
        )
        return {name.strip(): value for name, colon, value in lines if colon}

    def _has_other_credentials(self, secrets: Secrets) -> bool:
        """Anthropic's SDK also takes a bearer token, a profile or a federated identity."""
        if token := getattr(self._client, "auth_token", None):
            self._client.auth_token = token.strip()
            secrets.add({"token": token})
        return bool(token or getattr(self._client, "credentials", None))

    async def post(self, path: str, body: bytes, headers: dict[str, str]) -> httpx2.Response:
        """A successful response whose body is still to be read."""
        try:
            response = await self._send(path, body, headers)
            if response.is_success:
                return response
            await response.aread()
        except self._sdk.APIStatusError as error:
            response = error.response
        except Exception as error:
            raise WireFailure.transient(f"cannot reach {self._address} ({describe(_root(error))})") from None
        raise WireFailure(response.text, response.status_code, response.headers)

    async def _send(self, path: str, body: bytes, headers: dict[str, str]) -> httpx2.Response:
        # Building a request is half the SDK's work, so one that succeeded is sent again with each new body.
        kind = (path, *headers.values())
        if again := self._sent.get(kind):
            return await self._http.send(again(content=body), stream=True)
        options = {"headers": {**headers, **self._headers}}
        response: httpx2.Response = await self._client.post(
            path, cast_to=httpx2.Response, content=body, stream=True, options=options
        )
        # Only the SDK knows when a profile's or a federated token has to be renewed.
        if not getattr(self._client, "credentials", None):
            sent = response.request
            kept = httpx2.Headers([pair for pair in sent.headers.raw if pair[0].lower() != b"content-length"])
            self._sent[kind] = partial(
                httpx2.Request, "POST", sent.url, headers=kept, extensions=sent.extensions
            )
        return response

    async def close(self) -> None:
        await self._client.close()


@asynccontextmanager
async def connect(endpoint: Endpoint, secrets: Secrets, *, many_requests: bool) -> AsyncIterator[Connection]:
    connection = Connection(endpoint, secrets, many_requests=many_requests)
    try:
        yield connection
    finally:
        await connection.close()


def _check_header_values(values: dict[str, str]) -> None:
    for name, value in values.items():
        if not _HEADER_VALUE.fullmatch(value):
            raise InputError(f"{name} holds a line break or a non-ASCII character, which no HTTP header can")


def _root(error: BaseException) -> BaseException:
    """The SDKs say only "Connection error"; the reason is in the cause."""
    return error.__cause__ or error
