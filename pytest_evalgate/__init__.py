"""A release gate for LLM evals."""
