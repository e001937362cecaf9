"""What happens to every operation: validation, permission, and routing to its machine."""
