"""strix-relay: it joins devices' sockets and keeps their accounts."""
