"""The long-lived processes: the hub, strixd and the keeper."""
