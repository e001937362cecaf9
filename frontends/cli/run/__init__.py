"""`strix run`: a command in a terminal or on pipes, on one machine or many."""
