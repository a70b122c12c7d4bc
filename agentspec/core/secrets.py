"""Keeping keys out of everything that we show or save."""

import re
from collections.abc import Mapping

_CREDENTIAL_NAME = re.compile("auth|key|token|secret|passw|cookie|credential", re.IGNORECASE)
# Shorter values are placeholders or common words, and hiding them would garble ordinary text.
_SHORTEST_IN_ERRORS = 6
_SHORTEST_IN_RESULTS = 16
_MASK = "[hidden]"


class Secrets:
    def __init__(self) -> None:
        self._values: list[str] = []
        self._credentials: list[str] = []

    def add(self, named_values: Mapping[str, str], *, only_credentials: bool = False) -> None:
        for name, value in named_values.items():
            is_credential = bool(_CREDENTIAL_NAME.search(name))
            # A server may echo only the token of "Bearer token".
            secret = value.strip().rpartition(" ")[2] if is_credential else value.strip()
            if secret in self._values or (only_credentials and not is_credential):
                continue
            if len(secret) >= _SHORTEST_IN_ERRORS:
                self._values = sorted([*self._values, secret], key=len, reverse=True)
            if is_credential and len(secret) >= _SHORTEST_IN_RESULTS:
                self._credentials.append(secret)

    def hide(self, error_text: str) -> str:
        """Mask every key and header value."""
        return _mask(error_text, self._values)

    def hide_credentials(self, result: str) -> str:
        """Mask only what is surely a key: the rest of a tool's result has to arrive unharmed."""
        return _mask(result, self._credentials)


def _mask(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, _MASK)
    return text
