"""`secondlook work`, which scores texts as they arrive. docs/live.md says how it is used."""
