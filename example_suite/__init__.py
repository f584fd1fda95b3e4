"""An offline support assistant and the evals that gate it."""
