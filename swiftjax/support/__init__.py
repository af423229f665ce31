"""Utilities for files, processes, devices, strings and tables. Nothing here knows about parsing."""
