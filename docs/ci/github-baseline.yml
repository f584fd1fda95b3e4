# Copy to .github/workflows/evalgate-baseline.yml.
name: evalgate baseline

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: write

# One at a time: two updates always conflict.
concurrency: evalgate-baseline

jobs:
  promote:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          ref: main
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - uses: actions/cache/restore@v4
        with:
          path: .evalgate
          key: evalgate-baseline-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: evalgate-baseline-
      - run: bash ci/evalgate.sh promote main
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: .evalgate
          key: evalgate-baseline-${{ github.run_id }}-${{ github.run_attempt }}
