"""File formats in and out, treebanks and downloads."""
