"""The programs around the core, installed as `strix_frontends`."""
