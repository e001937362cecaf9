"""Telling coding agents about Strix."""
