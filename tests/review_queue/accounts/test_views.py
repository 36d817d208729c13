import re
from datetime import timedelta

import pytest
from sqlalchemy import select, update
from werkzeug.security import generate_password_hash

from review_queue.accounts import logins, users
from review_queue.db.columns import now
from review_queue.db.models import LoginAttempt, Token, User
from tests.review_queue.support import PASSWORD, cheap_hash
from tests.review_queue.web.site import Site

NEW = {"password": "a new phrase", "again": "a new phrase"}


def test_the_first_lead_comes_from_a_link_that_works_once(site, monkeypatch):
    monkeypatch.setattr(users, "generate_password_hash", generate_password_hash)
    with site.queue.database.write() as session:
        first, second = (f"/setup/{users.issue_token(session, 'setup', None)}" for _ in "12")
    person = site.nobody()
    assert "no lead yet" in person.get("/login").text
    assert person.send("/setup/guess", name="eve", **NEW).status_code == 404
    assert "differ" in person.send(first, name="lena", password="a new phrase", again="x").text
    assert person.send(first, name="lena", **NEW).status_code == 303
    assert person.get("/users").status_code == 200
    for link in (first, second):
        assert site.nobody().send(link, name="eve", **NEW).status_code == 404
    (stored,) = site.queue.all(select(User.password_hash))
    assert stored.startswith("scrypt:")


def test_an_invitation_sets_a_password_once(site):
    lena = site.lead()
    page = lena.get(lena.send("/users", name="Noor", role="moderator").location).text
    link = re.search(r"http://localhost(/invitation/[\w-]+)", page)[1]
    noor = site.nobody()
    assert noor.log_in("noor", "").status_code == 401
    assert noor.send(link, **NEW).status_code == 303
    assert noor.get("/review").status_code == 200
    assert site.nobody().send(link, **NEW).status_code == 404


@pytest.mark.parametrize("name", ["mia", "unknown"])
def test_guesses_are_limited_for_a_while(site, name, monkeypatch):
    monkeypatch.setattr(logins, "_decoy", cheap_hash)
    site.queue.user("mia")
    person = site.nobody()
    assert [person.log_in(name, "wrong").status_code for _ in range(6)] == [401] * 5 + [429]
    assert person.log_in(name.upper()).status_code == 429
    assert logins.authenticate(site.queue.database, "mia", PASSWORD, "another address")
    with site.queue.database.write() as session:
        session.execute(update(LoginAttempt).values(created_at=now() - logins.WINDOW))
    assert person.log_in(name).status_code == (303 if name == "mia" else 401)


def test_guesses_from_many_addresses_are_limited_too(sqlite_queue):
    sqlite_queue.user("mia")
    for n in range(logins.PER_NAME):
        assert logins.authenticate(sqlite_queue.database, "mia", "wrong", str(n)) is None
    with pytest.raises(logins.TooManyAttempts):
        logins.authenticate(sqlite_queue.database, "mia", "wrong", "one more")


def test_logging_out_ends_the_login_on_the_server(site):
    mia, copy = site.moderator(), site.nobody()
    name = site.app.config["SESSION_COOKIE_NAME"]
    copy.set_cookie(name, mia.get_cookie(name).value)
    assert copy.get("/review").status_code == 200
    mia.send("/logout")
    assert copy.get("/review").status_code == 303
    assert copy.send("/logout").location == "/login"


def test_a_login_expires(site):
    mia = site.moderator()
    with site.queue.database.write() as session:
        session.execute(update(Token).values(expires_at=now() - timedelta(seconds=1)))
    assert mia.get("/settings?x=1").location == "/login?next=/settings?x%3D1"


def test_a_new_password_ends_other_logins(site):
    here, there = site.moderator(), site.moderator()
    assert here.send("/settings/password", current="wrong", **NEW).status_code == 400
    assert here.send("/settings/password", current=PASSWORD, **NEW).status_code == 303
    assert [x.get("/review").status_code for x in (here, there)] == [200, 303]


def test_a_login_leads_only_to_this_site(sqlite_site):
    sqlite_site.queue.user("mia")
    for target, expected in {
        "/settings?a=b": "/settings?a=b",
        "//example.org": "/review",
        "/\\example.org": "/review",
        "/\t/example.org": "/review",
        "https://example.org": "/review",
    }.items():
        person = sqlite_site.nobody()
        form = person.form("/login") | {"name": "mia", "password": PASSWORD}
        assert person.post("/login", query_string={"next": target}, data=form).location == expected


def test_behind_tls_the_cookie_is_secure_and_keeps_to_its_path(sqlite_queue):
    site = Site(sqlite_queue, public_url="https://example.org/queue")
    cookie = site.nobody().get("/login").headers["Set-Cookie"].split("; ")
    assert {"Secure", "Path=/queue"} <= set(cookie)
