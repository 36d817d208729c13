from review_queue.accounts import logins


def test_user_commands(queue):
    def user(*arguments, stdin=None):
        return queue.run("user", *arguments, stdin=stdin).output

    assert "10 to" in user("add", "Lena", "--password-stdin", stdin="short\n")
    assert "Added" in user("add", "Lena", "--role", "lead", stdin="a long phrase\n" * 2)
    assert "already a user" in user("add", " LENA", "--password-stdin", stdin="a long phrase")
    assert "only lead" in user("set", "lena", "--disable")
    assert "only lead" in user("set", "lena", "--role", "moderator")
    assert "no user 'leo'" in user("set", "leo", "--enable")
    user("password", "lena", "--password-stdin", stdin=" another phrase \r\n")
    assert logins.authenticate(queue.database, "lena", " another phrase ", "here").name == "Lena"
    queue.user("mia")
    user("set", "mia", "--disable")
    assert user("list").split()[3:] == ["Lena", "lead", "active", "mia", "moderator", "disabled"]
