"""The Parser, batching and devices."""
