"""From gate.yaml to a frozen Policy."""
