import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import WIRES, Loopback
from tests.support.project import Project

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_real_provider(monkeypatch):
    """No test can reach a hosted model or a collector with the developer's own settings."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "OTEL_")) or name.upper().endswith(
            ("_API_KEY", "_PROXY")
        ):
            monkeypatch.delenv(name)


@pytest.fixture
def provider():
    with Loopback() as loopback:
        yield loopback


@pytest.fixture(params=WIRES)
def wire(request):
    return request.param


@pytest.fixture
def project(tmp_path):
    with Project(tmp_path) as folder:
        yield folder
