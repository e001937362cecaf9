"""The small process that holds the terminals, so that they outlive the daemon."""
