from sqlalchemy import text

from review_queue.accounts import users
from review_queue.db.engine import open_database
from tests.review_queue.support import Queue
from tests.review_queue.web.site import Site


def working(site, *tokens):
    def status(token):
        headers = {"Authorization": f"Bearer {token.strip()}"}
        return site.nobody().get("/api/v1/health", headers=headers).status_code

    return [status(token) == 200 for token in tokens]


def test_tokens_have_names_and_end_one_at_a_time(site):
    run = site.queue.run
    for name in ("lena", "leo"):
        site.queue.user(name, "lead")
    forum, shop = (run("token", "add", name).output for name in ("forum", "shop"))
    leos = [site.queue.token("leo") for _ in "12"]
    assert "already a token 'forum'" in run("token", "add", "FORUM").output
    listed = run("token", "list").output.splitlines()[1:]
    assert [row.split()[0] for row in listed] == ["forum", "shop", "leo-3", "leo-4"]

    assert "“leo-4”, which leo made, keeps working" in run("user", "set", "leo", "--disable").output
    run("token", "revoke", "shop")
    assert working(site, forum, shop, *leos) == [True, False, True, True]
    assert "no token 'shop'" in run("token", "revoke", "shop").output


def test_the_tokens_of_release_0_1_keep_working(blank_url):
    add_user = (
        "INSERT INTO users VALUES (1, 'Lena', 'lena', 'lead', 'x', false, false, '2026-01-01')"
    )
    with open_database(blank_url, prepare=False) as database:
        database.upgrade(to="0001")
        with database.write() as session:
            session.execute(text(add_user))
            for secret, kind in (("first", "api"), ("second", "api"), ("cookie", "login")):
                values = {"digest": users.digest(secret), "kind": kind}
                session.execute(text("INSERT INTO tokens VALUES (:digest, :kind, 1, NULL)"), values)
        database.upgrade()
        site = Site(Queue(database))
        assert working(site, "first", "second", "cookie") == [True, True, False]
        site.queue.run("token", "revoke", "lena-1")
        assert sorted(working(site, "first", "second")) == [False, True]
