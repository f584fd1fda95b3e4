"""A baseline, a candidate and a policy go in, and a frozen Decision comes out. It is pure."""
