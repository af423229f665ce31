"""From words to arrays: vocabularies, subwords, vectors and packing."""
