"""Tunnels: the hub's listeners, and the dialling at the other end."""
