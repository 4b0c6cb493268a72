# This workflow passes actionlint, but has never been run. See CONTRIBUTING.md.
name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  linux:
    name: Everything, on Mesa
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run

  # Hosted Windows and macOS machines promise no OpenGL 3.3, so these use the CPU engine.
  installed:
    name: Installed on ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, windows-latest, macos-latest]
        python: ["3.10", "3.13", "3.14"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install ".[plot,pool]" pytest
      - name: Search
        working-directory: examples
        run: |
          glsw compare query.fa db.fa --top 1 --outfmt "6 score" -o scores.txt
          test "$(xargs < scores.txt)" = "2407 1112 434"
      - name: Test the CPU's side
        if: matrix.python != '3.14' # pyopal, which checks scores, has no wheel for it
        run: |
          python -m pip install pyopal
          pytest --no-header tests/host tests/kernels/test_cpu.py tests/pool/test_pool_storage.py

  wheels:
    name: Wheels for every system
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install uv numpy
      - run: python bench/wheels.py
