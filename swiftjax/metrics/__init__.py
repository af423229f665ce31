"""Scores of parses against gold trees."""
