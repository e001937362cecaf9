"""Links between a hub and its nodes, and what travels over them."""
