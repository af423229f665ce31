"""Saved files. Each kind has one `upgrade`, and nothing outside knows a format version."""
