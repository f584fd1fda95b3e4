"""Which sample to take next: the order, early stopping, retests, retries and the budget."""
