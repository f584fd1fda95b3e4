"""Other eval tools' results, as runs."""
