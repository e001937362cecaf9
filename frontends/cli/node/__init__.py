"""The commands of `strixd`."""
