"""A daemon's sessions: starting, steering, awaiting and retiring them."""
