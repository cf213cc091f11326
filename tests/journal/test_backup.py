import asyncio
import itertools
import sqlite3
import tarfile
import time
from contextlib import closing

import pytest

from tests.journal.test_driver import LIVE, replayed, votes
from votary.errors import InputError, VotaryError
from votary.journal import JournalDeployment
from votary.journal.backup import back_up
from votary.messages import Verdict


async def test_a_backup_of_a_busy_service_restores_all_that_was_acknowledged(shell, tmp_path):
    acknowledged = []

    async def keep_busy():
        for task in map(str, itertools.count()):
            batch = [*votes(task), Verdict(task=task, answer="no")]
            await deployment.submit(batch, None)
            acknowledged.append(task)
            await asyncio.sleep(0.002)

    async with JournalDeployment(tmp_path / "data") as deployment:
        await deployment.submit([LIVE, *votes("open", "ab"), *votes("first")], None)
        busy = asyncio.create_task(keep_busy())
        await asyncio.sleep(0.2)
        before = list(acknowledged)
        await asyncio.to_thread(shell.run, "backup", "copy.tar.gz", "--data", "data")
        busy.cancel()
    assert len(acknowledged) > len(before)

    with tarfile.open(tmp_path / "copy.tar.gz") as archive:
        archive.extractall(tmp_path / "restored", filter="data")
    async with JournalDeployment(tmp_path / "restored") as restored:
        assert restored.ledger.feed.id == deployment.ledger.feed.id
        assert all(restored.ledger.answer(task).answer == "no" for task in before)
        await restored.submit(votes("open", "c"), None)
        assert len(restored.ledger.outcome("open").votes) == 3
    assert replayed(tmp_path / "restored") >= len(before) + 2


async def test_a_backup_that_cannot_be_made_leaves_the_last_one_and_the_data(tmp_path):
    (last := tmp_path / "last.tar.gz").write_bytes(b"yesterday")
    with pytest.raises(InputError, match="does not hold a journal"):
        back_up(tmp_path / "mistyped", last)
    async with JournalDeployment(tmp_path / "data"):
        for inside in ("journal.sqlite", "backups/monday.tar.gz"):
            with pytest.raises(InputError, match="put it outside"):
                back_up(tmp_path / "data", tmp_path / "data" / inside)
    (tmp_path / "data" / "journal.sqlite").write_bytes(b"damaged" * 100)
    with pytest.raises(VotaryError, match=r"cannot copy .*journal\.sqlite"):
        back_up(tmp_path / "data", last)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["data", "last.tar.gz"]
    assert last.read_bytes() == b"yesterday"


def test_a_backup_that_is_stopped_leaves_no_hidden_copy(shell, tmp_path):
    (data := tmp_path / "data").mkdir()
    (data / "ledger.sqlite").touch()
    with closing(sqlite3.connect(data / "journal.sqlite")) as journal:
        journal.execute("BEGIN EXCLUSIVE")  # which holds the copy up
        process = shell.start("backup", "backups/copy.tar.gz", "--data", "data")
        while not list(tmp_path.glob("backups/*/")):
            assert process.popen.poll() is None, process.output
            time.sleep(0.01)
        time.sleep(0.1)
        process.popen.terminate()
    assert process.wait() != 0
    assert list((tmp_path / "backups").iterdir()) == []
