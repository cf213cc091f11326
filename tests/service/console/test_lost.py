import pytest


@pytest.mark.parametrize(
    ("path", "kind"),
    [("/nowhere", "text/html"), ("/review/verdict", "text/html"), ("/v1/x", "application/json")],
)
async def test_a_browser_gets_a_page_for_an_unknown_address(keyed_service, path, kind):
    response = await keyed_service.http.get(path, headers={"accept": "text/html,*/*"})
    assert (response.status_code, response.headers["content-type"].split(";")[0]) == (404, kind)
    assert (await keyed_service.http.get(path)).json()["detail"]
