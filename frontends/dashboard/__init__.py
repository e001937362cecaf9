"""The web page that the hub serves."""
