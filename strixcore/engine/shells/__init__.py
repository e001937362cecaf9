"""Starting the user's shell, and telling what the programs on a terminal are doing."""
