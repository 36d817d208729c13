"""The work on items: leases, moderators' decisions and leads' rulings."""
