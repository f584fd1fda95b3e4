"""Numbers in, numbers out: tests, intervals, corrections and power. No I/O, no policy."""
