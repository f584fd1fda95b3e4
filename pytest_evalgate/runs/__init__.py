"""What a run is, how it is stored and read, and how two runs are paired."""
