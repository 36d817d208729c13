import pytest
from sqlalchemy import select

from review_queue.db.models import Decision, User
from tests.review_queue import samples
from tests.review_queue.support import line

# Stated here a second time, so that no route is opened to more people unnoticed.
# Every route of the JSON API needs a token, and every page that is not named is for leads.
RULES = {
    "anyone": "static auth.login auth.setup auth.invitation",
    "moderator": """auth.logout auth.settings auth.change_password review.home review.next_item
        review.decide review.keep_draft review.undo review.show_skipped review.why""",
}
ADMITS = {
    "nobody": {"anyone"},
    "moderator": {"anyone", "moderator"},
    "lead": {"anyone", "moderator", "lead"},
    "platform": {"anyone", "token"},
}
VALUES = {"item_id": 4, "task_id": 1, "user_id": 2, "token": "x", "filename": "site.css"}


def routes(app):
    """Logging out comes last."""
    for route in sorted(app.url_map.iter_rules(), key=lambda x: x.endpoint == "auth.logout"):
        path = route.build({name: VALUES.get(name, 1) for name in route.arguments})[1]
        yield from ((route.endpoint, method, path) for method in sorted(route.methods))


@pytest.mark.parametrize("who", ADMITS)
def test_every_route_keeps_its_rule(site, who):
    samples.fill(site.queue)
    rule_of = {endpoint: rule for rule, names in RULES.items() for endpoint in names.split()}
    for endpoint in site.app.view_functions:
        rule_of.setdefault(endpoint, "token" if endpoint.startswith("api.") else "lead")
    person = getattr(site, who, site.nobody)()
    headers = {"Authorization": f"Bearer {site.queue.token()}"} if who == "platform" else {}
    csrf = person.form("/login")
    for endpoint, method, path in routes(site.app):
        response = person.open(path, method=method, data=csrf, headers=headers)
        turned_away = response.status_code in (401, 403) or "/login" in (response.location or "")
        if endpoint in ("auth.login", "auth.logout") and method == "POST":
            continue  # both end at the login page by design; test_auth.py has them
        assert response.status_code < 500
        assert turned_away == (rule_of[endpoint] not in ADMITS[who]), (method, path)


def test_a_route_without_a_rule_is_refused_even_to_a_lead(sqlite_site):
    sqlite_site.app.add_url_rule("/forgotten", view_func=lambda: "secret")
    assert sqlite_site.lead().get("/forgotten").status_code == 403


def test_every_form_needs_its_csrf_token(sqlite_site):
    samples.fill(sqlite_site.queue)
    lead, other = sqlite_site.lead(), sqlite_site.nobody()
    before = sqlite_site.queue.count(Decision)
    form = lead.form() | {"label": 0, "name": "eve", "role": "lead"} | other.form("/login")
    for endpoint, method, path in routes(sqlite_site.app):
        if method == "POST" and not endpoint.startswith("api."):
            assert lead.post(path, data=form).status_code == 400, path
    assert sqlite_site.queue.count(Decision) == before
    assert "eve" not in sqlite_site.queue.all(select(User.name))


def test_a_change_of_access_holds_at_once(site):
    site.queue.add(line())
    site.lead()
    leo, mia = site.lead("leo"), site.moderator()
    form = mia.form() | {"label": 0}

    site.queue.run("user", "set", "mia", "--disable")
    site.queue.run("user", "set", "leo", "--role", "moderator")
    assert mia.post("/review", data=form).status_code == 401
    assert mia.log_in("mia").status_code == 401
    assert leo.get("/users").status_code == 403
    assert (site.queue.count(Decision), site.queue.item("a").held_by) == (0, None)

    site.queue.run("user", "set", "mia", "--enable")
    assert "/login" in mia.get("/review").location


def test_headers_and_cookie(sqlite_site):
    response = sqlite_site.nobody().get("/login")
    policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert response.headers["Cache-Control"] == "no-store"
    assert {"HttpOnly", "SameSite=Lax"} <= set(response.headers["Set-Cookie"].split("; "))


@pytest.mark.parametrize(
    "path",
    [
        "/items/99999999999999999999",
        "/items/999",
        "/items?before=-1",
        "/items?task=99999999999999999999",
        "/items?state=%00&label=%00&q=%00%ff&only=x",
        "/review?task=²",
        "/review?task=999",
        "/review?undone=999",
        "/dashboard?task=x",
        "/setup/%00",
        "/static/../base.html",
    ],
)
def test_odd_addresses_get_an_answer(site, path):
    site.queue.add(line())
    assert site.lead().get(path).status_code in (200, 400, 404)
