import sqlite3
from contextlib import closing
from pathlib import Path

from votary.ledger import Ledger, database


def test_a_released_ledger_takes_leases_and_judges_its_old_audits_by_todays_target(tmp_path):
    first = (Path(database.__file__).parent / "schema" / "01-first.sql").read_text()
    with closing(sqlite3.connect(tmp_path / "ledger")) as released:
        released.executescript(f"""{first}
            PRAGMA application_id = {int.from_bytes(b"VOTL")}; PRAGMA user_version = 1;
            INSERT INTO queue VALUES ('waiting', 'd', 'review', 0, 0, 1, 9);
            INSERT INTO labels VALUES ('audited', 'd', 1, '', 1, 1, 0.1);
        """)
    with Ledger(tmp_path / "ledger") as ledger:
        assert ledger.queue.lease_next("reviewer-1", 2).task == "waiting"
        audited = ledger.tallies.audited_error("d", max_error=0.02)
        assert (audited.wrong, audited.target) == (1, 0.02)
