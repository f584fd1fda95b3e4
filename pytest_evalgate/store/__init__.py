"""Runs on disk: the log, resuming, the baseline, its outputs, shards and the ledger."""
