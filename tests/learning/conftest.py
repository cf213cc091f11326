import traceback

import pytest

from votary.learning import domain


@pytest.fixture(autouse=True)
def failed_refits(monkeypatch):
    """The learner survives a fit that raises, so tests must look for one."""
    failures = []

    class Log:
        def exception(self, event, **fields):
            failures.append(traceback.format_exc())

    monkeypatch.setattr(domain, "log", Log())
    yield failures
    assert not failures, failures[0]
