"""`fit`'s test, and `learn`'s audit bound and controller. It is arithmetic, and stores nothing."""
