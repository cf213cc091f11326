import pytest

from votary.kafka.worker import partition


@pytest.fixture(autouse=True)
def snapshots_only_when_asked(monkeypatch):
    """On a slow machine, a periodic snapshot would change what a crash leaves behind."""
    monkeypatch.setattr(partition, "SNAPSHOT_INTERVAL_S", 3600.0)
