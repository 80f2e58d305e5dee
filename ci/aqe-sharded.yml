# In place of aqe.yml, for a suite that needs several machines. Require the job `gate`.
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
  plan:
    outputs:
      shards: ${{ steps.aqe.outputs.shards }}
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.14"
      - name: Install the project and its test dependencies
        run: |
          python -m pip install --editable . pytest
      - id: aqe
        uses: OWNER/pytest-aqe/actions/run@v0.1.0
        with:
          step: plan
          shards: 5m # or a number

  shard:
    needs: plan
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.plan.outputs.shards) }}
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.14"
      - name: Install the project and its test dependencies
        run: |
          python -m pip install --editable . pytest
      - uses: OWNER/pytest-aqe/actions/run@v0.1.0
        with:
          step: shard
          shard: ${{ matrix.shard }}

  gate:
    needs: shard
    if: ${{ always() }} # a required job that is skipped would count as passed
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
          python -m pip install --editable . pytest
      - uses: OWNER/pytest-aqe/actions/run@v0.1.0
        with:
          step: merge
