"""What several methods are built on."""
