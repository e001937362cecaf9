name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    # The tests make namespaces, mounts and cgroups, and a skipped one counts as a failure.
    container:
      image: debian:12
      options: --privileged --init
    steps:
      - run: apt-get update && apt-get install -y bzip2 ca-certificates curl git python3-venv
      - uses: actions/checkout@v4
        with:
          # The upgrade tests install the last release from the history.
          fetch-depth: 0
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: git config --system safe.directory '*' && .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: brew install actionlint bash fish tmux uv
      # Without CI, a test that needs Linux skips.
      - run: unset CI; python3 -m venv .venv && .venv/bin/pip install -q tox && .venv/bin/tox
