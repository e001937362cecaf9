"""Drive Strix terminals from Python."""

__version__ = "0.1.0"
