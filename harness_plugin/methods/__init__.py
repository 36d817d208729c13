"""One file per method, each arithmetic on evidence. `registry` lists them."""
