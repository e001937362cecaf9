"""Who a device is, and what it may do: identity, pairing, tokens and entitlements."""
