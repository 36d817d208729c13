"""One file per method, each arithmetic on evidence. `table` lists them."""
