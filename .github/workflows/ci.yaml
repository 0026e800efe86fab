name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.targets }} on ${{ matrix.python }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.11", targets: lint api}
          - {python: "3.11", targets: demo test}
          - {python: "3.11", targets: sweep}
          - {python: "3.x", targets: demo test}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # `make api` finds the releases in the history
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/cache@v4
        if: matrix.targets != 'lint api'
        with:
          path: ~/.cache/kubekin
          key: control-plane-${{ hashFiles('src/kubekin/_controlplane/**') }}
      - run: make ${{ matrix.targets }}
