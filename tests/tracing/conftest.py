import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    failed: bool
    attributes: dict


class Collector(ThreadingHTTPServer):
    """An OTLP endpoint on loopback."""

    def __init__(self, request_type):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.request_type, self.received, self.spans, self.services = request_type, b"", [], set()
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.server_port}"}

    def add(self, payload):
        self.received += payload
        for group in self.request_type.FromString(payload).resource_spans:
            self.services.add(_attributes(group.resource)["service.name"])
            for span in (span for scope in group.scope_spans for span in scope.spans):
                ids = (span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex())
                self.spans.append(Span(span.name, *ids, span.status.code == 2, _attributes(span)))

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def tree(self, parent=""):
        """Names, in the order in which the spans ended. One with children is a pair."""
        below = [(span.name, self.tree(span.id)) for span in self.spans if span.parent == parent]
        return [(name, children) if children else name for name, children in below]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/v1/traces"
        self.server.add(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def _attributes(holder):
    return {pair.key: _value(pair.value) for pair in holder.attributes}


def _value(value):
    held = getattr(value, value.WhichOneof("value"))
    return list(map(_value, held.values)) if hasattr(held, "values") else held


@pytest.fixture
def collector():
    service = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")
    with Collector(service.ExportTraceServiceRequest) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
