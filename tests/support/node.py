"""The npm packages that `npm install` puts in tests/node: Node 22, MCP clients and agent CLIs."""

from pathlib import Path

from tests.support.conditions import missing

NODE_FOLDER = Path(__file__).parent.parent / "node"
NODE_BIN = NODE_FOLDER / "node_modules" / ".bin"
"""Put this first on a program's PATH, so that its `#!/usr/bin/env node` finds Node 22."""


def node_program(name):
    """The path of an installed program, such as `node`, `claude` or `conformance`."""
    path = NODE_BIN / name
    return str(path) if path.exists() else missing(f"{name}: run `npm install` in tests/node")
