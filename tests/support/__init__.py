"""What tests share: a strict model provider on loopback, and the answers that it can give."""

from tests.support.answers import Call, Failure, Raw, Turn, sse
from tests.support.loopback import Loopback
from tests.support.request import WIRES, Request

__all__ = ["WIRES", "Call", "Failure", "Loopback", "Raw", "Request", "Turn", "sse"]
