"""One run from its start to its verdict. Nothing here knows pytest."""
