"""The database: connections, tables, migrations and bulk copying."""
