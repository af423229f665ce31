"""Learning to split raw text into sentences and words."""
