"""Training: what is fed, what is minimised, and what is saved and resumed."""
