"""Users' tables, label-set files and predictions files."""
