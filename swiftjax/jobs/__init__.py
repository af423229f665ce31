"""Parsing files: straight through, or in parts that outlive a kill."""
