name: aqe

on:
  push:
    branches: ["main"]
  pull_request:
    types: [opened, reopened, synchronize, labeled]
  merge_group:

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write # for the comment
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.14"
      - name: Install the project and its test dependencies
        run: |
          python -m pip install --upgrade pip
          python -m pip install . --group test --group lint
      - uses: ./actions/run # zizmor: ignore[self-repository]
        with:
          # The recorder does not watch its own source, so here it may skip nothing.
          args: --aqe-all -n auto -m "not programs"
