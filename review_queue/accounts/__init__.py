"""Users, their passwords, logins and tokens, and the pages for them."""
