"""What a parse is: words, trees, predictions, lifting and kept arcs."""
