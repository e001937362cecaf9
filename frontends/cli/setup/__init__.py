"""Installing, updating and checking Strix on a machine."""
