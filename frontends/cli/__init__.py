"""The `strix`, `strixd` and `strix-relay` commands."""
