"""Strict JSON, which every other program can read."""

import json
import math
from typing import Any

Json = dict[str, Any]

to_text = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
_to_compact_text = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def to_bytes(value: Any) -> bytes:
    # Half a surrogate pair has no UTF-8 form, and providers refuse its escape.
    return _to_compact_text(value).encode(errors="replace")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


_decode = json.JSONDecoder(parse_constant=_finite, parse_float=_finite).decode


def parse(text: str) -> Any:
    """Read JSON that a model wrote. Raises `ValueError` for anything that `to_text` could not write back."""
    try:
        return _decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def well_formed(text: str) -> str:
    """Join surrogate pairs that a stream split in two, and replace any half that stands alone."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
