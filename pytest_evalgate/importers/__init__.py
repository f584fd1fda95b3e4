"""Tables and other tools' results, read as runs."""
