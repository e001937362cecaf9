"""Coding agents: their turns, prompts and requests. `adapters` has what differs among them."""
