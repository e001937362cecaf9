"""Copies: a sender at the source, a receiver at the target, and the hub's job that joins them."""
