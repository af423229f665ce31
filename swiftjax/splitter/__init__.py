"""From raw text to sentences and words: what the splitter sees, decides and learns from."""
