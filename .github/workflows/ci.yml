name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  checks:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: ["3.11", "3.13"]
    container: python:${{ matrix.python }}-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run
  desktops:
    # What users have: a plain pip install from wheels, and on the Macs no OpenMP library from Homebrew.
    runs-on: ${{ matrix.system }}
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, macos-15-intel, windows-latest]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - if: runner.os == 'macOS'
        run: brew uninstall --force --ignore-dependencies libomp
      - run: python -m pip install --only-binary ":all:" .
      - run: cytorule demo --out demo
      - run: python -m pip install --prefer-binary --editable ".[test]"
      - run: python -m pytest -n 2
