"""MCP over HTTP: the gates, JSON-RPC in both eras, and the tool list."""
