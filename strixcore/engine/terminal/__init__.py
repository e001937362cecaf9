"""Reading a terminal's bytes: marks, modes, queries, clean text and the screen."""
