"""The session engine, which the hub and strixd share. The keeper holds the terminals for it."""
