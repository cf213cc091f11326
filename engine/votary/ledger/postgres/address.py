"""Where the database is. Its password is in no text that this gives out."""

import re
from typing import Any

from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict

from votary.errors import InputError

_URL = re.compile(r"postgres(?:ql)?://(?:[^@/?]*@)?[^@]*")
# A server that has vanished is given up after about ten seconds.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}


class Address:
    def __init__(self, url: str) -> None:
        try:
            # libpq would read part of a password with a bare @ or / as the host, and name it.
            given = conninfo_to_dict(url.strip()) if _URL.fullmatch(url.strip()) else None
        except (ProgrammingError, UnicodeError):
            given = None  # its message quotes the address
        if given is None or not re.fullmatch("[0-9,]*", str(given.get("port", ""))):
            raise InputError(
                "the database's address must be like postgresql://USER:PASSWORD@HOST:5432/NAME,"
                " with only libpq's own parameters; in a password, write @ as %40, / as %2F,"
                " ? as %3F and % as %25"
            )
        self.settings: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "UTF8"}

    def __repr__(self) -> str:
        host, port, name = (self.settings.get(each, "") for each in ("host", "port", "dbname"))
        return f"postgresql://{host}{port and ':'}{port}/{name}"
