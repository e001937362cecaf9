"""The blocking client behind `import strixcore` and the CLI."""
