"""Studies that gate nothing: plan, noise and rank."""
