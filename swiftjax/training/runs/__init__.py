"""What training saves and resumes."""

CHECKPOINT_SECONDS = 300
"""The default time between checkpoints. It is here so that `--help` need not import JAX."""
