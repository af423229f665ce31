"""Parsing files: their formats, their outputs, and jobs in parts."""
