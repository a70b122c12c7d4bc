"""A model provider cheap enough not to be what is measured: it searches requests and never parses them.

It asks for tool calls until a request holds enough results, then answers with what it found there.
"""

import asyncio
import json
import re
from functools import cache

from benchmarks.replies import WIRES
from benchmarks.work import MODELS, receipt

_PATH = re.compile(rb"POST /(\d+)/(\d+)/(\d+)/(\d+)/v1/(messages|responses|chat)")
_LENGTH = re.compile(rb"(?i)content-length: *(\d+)")
_TICKET = re.compile(rb"ticket-(\d+)")
_STREAM = re.compile(rb'"stream": ?true')
_RESULT = {"messages": b'"tool_use_id"', "responses": b'"function_call_output"', "chat": b'"tool_call_id"'}


@cache
def _template(wire, stream, days, words):
    """A reply with holes in it. With `days` it calls the tool; without, it answers."""
    whole, events = WIRES[wire]
    arguments = days and {"city": "city-@TICKET@-@STEP@", "days": list(range(days))}
    pieces = [] if days else ["@RECEIPT@", *[" word"] * words]
    reply = whole("".join(pieces), arguments) | {"model": MODELS[wire]}
    if not stream:
        return json.dumps(reply).encode()
    lines = (
        ("event: {type}\n".format(**event) if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events(reply, pieces)
    )
    return "".join([*lines, "data: [DONE]\n\n" * (wire == "chat")]).encode()


def _respond(wire, calls, days, words, body):
    ticket, step = _TICKET.search(body)[1], body.count(_RESULT[wire])
    stream = bool(_STREAM.search(body))
    if step < calls:
        reply = _template(wire, stream, days, 0).replace(b"@TICKET@", ticket)
    else:
        right = set(re.findall(rb"sunny in city-%b-(\d+) for %d days" % (ticket, days), body))
        found = receipt(ticket.decode(), len(right), body.count(b"Look up"), body.count(b"Earlier note"))
        reply = _template(wire, stream, 0, words).replace(b"@RECEIPT@", found.encode())
    reply = reply.replace(b"@STEP@", b"%d" % step)
    kind = b"text/event-stream" if stream else b"application/json"
    return b"HTTP/1.1 200 OK\r\ncontent-type: %b\r\ncontent-length: %d\r\n\r\n%b" % (kind, len(reply), reply)


class _Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.received = transport, bytearray()

    def data_received(self, data):
        self.received += data
        start = self.received.find(b"\r\n\r\n") + 4
        if start < 4 or len(self.received) < start + int(_LENGTH.search(self.received, 0, start)[1]):
            return
        request, self.received = bytes(self.received), bytearray()
        *numbers, wire = _PATH.match(request).groups()
        calls, days, words, delay_ms = map(int, numbers)
        response = _respond(wire.decode(), calls, days, words, request)
        if delay_ms:
            asyncio.get_running_loop().call_later(delay_ms / 1000, self.transport.write, response)
        else:
            self.transport.write(response)


async def _serve():
    server = await asyncio.get_running_loop().create_server(_Connection, "127.0.0.1", 0, backlog=4096)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve())
