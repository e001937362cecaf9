"""Framing, encryption and multiplexing. Nothing here opens a socket."""
