"""The only part that decides."""
