"""The long-lived processes: the hub and strixd."""
