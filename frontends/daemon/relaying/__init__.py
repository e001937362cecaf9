"""A device's side of a relay, for the hub and strixd alike: signing in, and reaching others."""
