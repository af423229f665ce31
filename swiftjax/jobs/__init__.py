"""Parsing files: straight through (`job.py`), or in parts that outlive a kill (`in_parts.py`)."""
