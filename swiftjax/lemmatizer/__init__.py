"""Lemmas, and the words of multiword tokens: a lexicon, and ranked edits for the rest."""
