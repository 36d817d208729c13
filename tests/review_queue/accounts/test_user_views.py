import re

from sqlalchemy import select

from review_queue.db.models import User


def test_managing_users(site):
    lena = site.lead()
    mia = site.queue.user("mia")
    assert "only lead" in lena.send("/users/1", action="disable").text
    assert "already a user" in lena.send("/users", name="ＭＩＡ", role="lead").text
    assert "printable" in lena.send("/users", name="a\u202eb", role="lead").text
    assert "role must be" in lena.send("/users", name="b", role="admin").text
    lena.send(f"/users/{mia}", action="lead")
    token = re.search(r'class="secret">([^<]*)', lena.send(f"/users/{mia}", action="api").text)[1]
    headers = {"Authorization": f"Bearer {token}"}
    assert site.nobody().get("/api/v1/health", headers=headers).json["status"] == "ok"
    lena.send(f"/users/{mia}", action="revoke")
    assert site.nobody().get("/api/v1/health", headers=headers).status_code == 401
    assert site.queue.all(select(User.role)) == ["lead", "lead"]
