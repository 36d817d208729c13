import html
import re

import pytest
from sqlalchemy import select

from review_queue.accounts import logins
from review_queue.db.models import ApiToken, Token, User
from tests.review_queue.serving import hidden_fields
from tests.review_queue.support import line

NEW = {"password": "a new phrase", "again": "a new phrase"}


def form_of(page, action):
    """The hidden fields of the form that is sent to `action`."""
    return hidden_fields(re.search(rf'action="{action}">.*?</form>', page, re.DOTALL)[0])


def secret_in(page):
    return re.search(r'class="secret">([^<]*)', page)[1].removeprefix("http://localhost")


def password_link(lead, user_id):
    made = lead.send(f"/users/{user_id}", action="invitation", confirmed="Make a link")
    return secret_in(lead.get(made.location).text)


def works(site, token):
    answer = site.nobody().get("/api/v1/health", headers={"Authorization": f"Bearer {token}"})
    return answer.status_code == 200


def test_what_cannot_be_done_to_accounts_is_refused(site):
    lena = site.lead()
    mia = site.queue.user("mia")
    assert "only lead" in lena.send("/users/1", action="disable").text
    assert "already a user" in lena.send("/users", name="ＭＩＡ", role="lead").text
    assert "printable" in lena.send("/users", name="a\u202eb", role="lead").text
    assert "role must be" in lena.send("/users", name="b", role="admin").text
    assert "under Settings" in lena.send("/users/1", action="invitation").text
    assert "Make mia a lead?" in lena.send(f"/users/{mia}", action="lead").text
    assert site.queue.all(select(User.role).order_by(User.id)) == ["lead", "moderator"]
    lena.send(f"/users/{mia}", action="lead", confirmed="Make lead")
    assert site.queue.all(select(User.role)) == ["lead", "lead"]


def test_a_link_outlives_a_reload_and_a_double_click(site):
    lena = site.lead()
    form = form_of(lena.get("/users").text, "/users") | {"name": "Noor", "role": "moderator"}
    first, second = (lena.post("/users", data=form) for _ in "12")
    assert (first.status_code, second.status_code, second.location) == (303, 303, first.location)
    link = secret_in(lena.get(first.location).text)
    assert secret_in(lena.get(first.location).text) == link
    assert site.nobody().get(link).status_code == 200
    assert link not in site.lead("leo").get(first.location).text

    again = form_of(lena.get("/users").text, "/users/2") | {"action": "invitation"}
    question = lena.post("/users/2", data=again)
    assert (question.status_code, "stops working" in question.text) == (409, True)
    assert site.nobody().get(link).status_code == 200
    yes = hidden_fields(question.text)
    (place,) = {lena.post("/users/2", data=yes).location for _ in "12"}
    newer = secret_in(lena.get(place).text)
    assert [site.nobody().get(each).status_code for each in (link, newer)] == [404, 200]

    # Once it is used, sending its form again must not bring it back.
    assert site.nobody().send(newer, **NEW).status_code == 303
    assert "nothing was done" in lena.post("/users/2", data=yes).text
    assert site.nobody().get(newer).status_code == 404
    assert site.queue.all(select(Token).where(Token.kind == "invitation")) == []


def test_tokens_are_made_once_listed_and_revoked_one_at_a_time(site):
    lena = site.lead()
    form = form_of(lena.get("/users").text, "/tokens") | {"can": ["read"]}
    made = {}
    for name in ("forum", "forum", "shop"):
        answer = lena.post("/tokens", data=form | {"token_name": name})
        assert answer.status_code == 303
        made[name] = secret_in(lena.get(answer.location).text)
    assert site.queue.all(select(ApiToken.name).order_by(ApiToken.id)) == ["forum", "shop"]
    assert "already a token" in lena.send("/tokens", token_name="Forum", can="post").text
    page = lena.get("/users").text
    assert ("shop" in page, made["shop"] in page) == (True, False)

    question = lena.send("/tokens/1/revoke")
    assert "cannot be undone" in question.text
    assert works(site, made["forum"])
    for _ in "12":
        assert lena.post("/tokens/1/revoke", data=hidden_fields(question.text)).status_code == 303
    lena.post("/tokens", data=form | {"token_name": "forum"})  # the Back button
    assert [works(site, token) for token in made.values()] == [False, True]


def test_taking_access_away_says_first_what_follows_and_ends_no_token(site):
    site.queue.add(line())
    site.queue.need(2)
    lena, token = site.lead(), site.queue.token("leo")
    for action, warning in (("moderator", "no longer rule"), ("disable", "only 1 person can")):
        question = lena.send("/users/2", action=action)
        assert question.status_code == 409
        assert warning in question.text
        assert "“leo-1”, which leo made, keeps working" in question.text
        before = site.queue.all(select(User).filter_by(name="leo"))[0]
        assert (before.role, before.disabled) == (
            "lead" if action == "moderator" else "moderator",
            False,
        )
        for _ in "12":
            assert lena.post("/users/2", data=hidden_fields(question.text)).status_code == 303
        assert works(site, token)
    assert site.queue.all(select(User.disabled).order_by(User.id)) == [False, True]


def test_a_form_about_an_account_that_has_changed_is_refused(sqlite_site):
    lena, mia = sqlite_site.lead(), sqlite_site.queue.user("mia")
    form = form_of(lena.get("/users").text, f"/users/{mia}") | {"action": "lead"}
    sqlite_site.queue.run("user", "set", "mia", "--disable")
    answer = lena.post(f"/users/{mia}", data=form)
    assert (answer.status_code, "status of mia changed" in html.unescape(answer.text)) == (
        409,
        True,
    )
    assert sqlite_site.queue.all(select(User.role).filter_by(name="mia")) == ["moderator"]


def test_a_password_link_lifts_a_lockout(sqlite_site):
    lena, mia = sqlite_site.lead(), sqlite_site.queue.user("mia")
    person = sqlite_site.nobody()
    for _ in range(logins.PER_NAME_AND_ADDRESS):
        person.log_in("mia", "wrong")
    assert person.log_in("mia").status_code == 429
    person.send(password_link(lena, mia), **NEW)
    assert sqlite_site.nobody().log_in("mia", NEW["password"]).status_code == 303


def test_a_password_link_ends_the_old_password_and_its_logins_at_once(sqlite_site):
    lena, thief = sqlite_site.lead(), sqlite_site.moderator()
    assert "end at once" in lena.send("/users/2", action="invitation").text
    assert thief.get("/review").status_code == 200, "asking changes nothing"
    password_link(lena, 2)
    assert "/login" in thief.get("/review").location
    assert thief.log_in("mia").status_code == 401


@pytest.mark.parametrize("loss", [["--disable"], ["--role", "moderator"]])
def test_the_links_that_a_lead_made_end_with_their_access(sqlite_site, loss):
    links = {}
    for name in ("lena", "leo"):
        lead = sqlite_site.lead(name)
        added = lead.send("/users", name=f"friend of {name}", role="lead")
        links[name] = secret_in(lead.get(added.location).text)
    sqlite_site.queue.run("user", "set", "leo", *loss)
    found = {name: sqlite_site.nobody().get(link).status_code for name, link in links.items()}
    assert found == {"lena": 200, "leo": 404}
