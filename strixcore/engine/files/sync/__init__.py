"""A sync: a source and a target, each on its own machine, and the hub between them."""
