"""Keeps web pages away from a service that has no keys.

Such a service trusts whatever reaches it on loopback, and a browser on the same machine reaches it
for any site that it shows: by a form, a script, or a name that resolves to 127.0.0.1.
"""

from ipaddress import ip_address
from urllib.parse import urlsplit

from litestar.datastructures import Headers


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def foreign_request(headers: Headers, path: str) -> str | None:
    """Why this request looks like the work of another site, if it does."""
    host = headers.get("host", "")
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        name = ""
    if not is_loopback(name):
        return (
            f"without keys, the service answers only to localhost, not {host[:100]!r}; "
            "set VOTARY_SECRET to serve other names"
        )
    site = headers.get("sec-fetch-site")
    if site is None:
        same_site = headers.get("origin") in (None, f"http://{host}")
    else:
        follows_link = (
            headers.get("sec-fetch-dest") == "document"
            and "origin" not in headers
            and not path.startswith("/v1/")
        )
        same_site = site in ("same-origin", "none") or follows_link
    return None if same_site else "without keys, the service refuses requests from other sites"
