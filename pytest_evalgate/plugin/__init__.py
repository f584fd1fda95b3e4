"""pytest entry."""
