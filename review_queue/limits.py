"""Every limit that a user can meet. docs/queue.md lists them."""

from datetime import timedelta

MEGABYTE = 1024 * 1024

LINE_BYTES = 8 * MEGABYTE
API_REQUEST_BYTES = 32 * MEGABYTE
FORM_BYTES = 1 * MEGABYTE

TEXT_CHARACTERS = 100_000
ID_CHARACTERS = 300  # PostgreSQL cannot index more than about 2,700 bytes
NAME_CHARACTERS = 200
LABELS = 1_000
LABEL_CHARACTERS = 5_000
NOTE_CHARACTERS = 5_000
GUIDELINES_CHARACTERS = 50_000
DECISIONS = 9

PASSWORD_CHARACTERS = range(10, 1_001)
LEASE = timedelta(minutes=10)
LOGIN = timedelta(hours=12)
INVITATION = timedelta(days=3)
