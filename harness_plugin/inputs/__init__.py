"""Users' files, as people save them, read into documents."""
