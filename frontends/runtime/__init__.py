"""The one `selectors` loop, and the sockets and protocols that run on it."""
