"""Signing in with a key or, on a service without keys, choosing a name."""

import re

from litestar import get, post
from litestar.di import NamedDependency
from msgspec import Struct

from votary.errors import InputError
from votary.keys.roles import NotAuthorizedError
from votary.service.console.pages import Html, Page

_OWN_PAGE = re.compile(r"/[a-z]*(?:/[a-z]+)?(?:\?[!-~]*)?")


class _Query(Struct):
    next: str = "/"


class _Form(Struct):
    identity: str = ""


def _destination(page: Page) -> str:
    address = page.query(_Query).next
    return address if _OWN_PAGE.fullmatch(address) and not address.startswith("//") else "/"


@get("/sign-in")
async def sign_in_page(page: NamedDependency[Page]) -> Html:
    return page.render("sign_in.html", destination=_destination(page), problem=None)


@post("/sign-in")
async def sign_in(page: NamedDependency[Page]) -> Html:
    identity = page.form(_Form).identity
    try:
        page.visit.sign_in(identity)
    except (NotAuthorizedError, InputError) as error:
        status = 401 if page.has_keys else 400
        return page.render(
            "sign_in.html", status, destination=_destination(page), problem=str(error)
        )
    if not page.has_keys:
        page.ledger.queue.rename(page.visitor.name, identity)
    return page.redirect(_destination(page))


@post("/sign-out")
async def sign_out(page: NamedDependency[Page]) -> Html:
    page.visit.sign_out()
    return page.redirect("/sign-in")


ROUTES = (sign_in_page, sign_in, sign_out)
