"""Files as people save them, read within stated limits and written whole."""
