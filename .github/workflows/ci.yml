name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install a virtual screen, for the tests of real clicks
        run: sudo apt-get update && sudo apt-get install -y xvfb xdotool
      - run: bash .ci/run
