"""What a run is: its samples and their measures, the file format, and how two runs are paired."""
