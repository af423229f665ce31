"""Files, vocabularies and trees. Nothing here needs JAX."""
