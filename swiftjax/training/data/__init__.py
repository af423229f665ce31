"""The training data: from treebank files to batches of arrays."""
