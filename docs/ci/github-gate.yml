# Copy to .github/workflows/evalgate.yml, and make `gate` a required check.
name: evalgate

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]

permissions:
  contents: read

# A new run waits for the last one's log, and so doesn't pay for its answers again.
concurrency: evalgate-${{ github.event.number }}

# Other people write branch names and labels, so these reach the shell only as variables.
env:
  TARGET: ${{ github.base_ref }}
  LABELS: ${{ join(github.event.pull_request.labels.*.name, ',') }}

jobs:
  evals:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    env:
      SHARD: ${{ matrix.shard }}
      LOG: evalgate-${{ github.event.number }}-${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - uses: actions/cache/restore@v4
        with:
          path: .evalgate
          key: ${{ env.LOG }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ${{ env.LOG }}-
      - run: bash ci/evalgate.sh shard "$TARGET" "$SHARD" "$SHARDS"
        env:
          SHARDS: ${{ strategy.job-total }}
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: .evalgate
          key: ${{ env.LOG }}-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: shard-${{ matrix.shard }}
          path: shards
          overwrite: true

  gate:
    needs: evals
    # GitHub counts a skipped check as passed, so this runs even after a failed shard.
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
          merge-multiple: true
      - run: bash ci/evalgate.sh judge "$TARGET" "$LABELS"
      - run: bash ci/evalgate.sh drift
        if: always()
        continue-on-error: true
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: reports
          path: |
            gate.html
            gate.md
            drift.html
          overwrite: true
