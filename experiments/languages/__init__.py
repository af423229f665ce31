"""A comparison with UDPipe 1 in five languages, from raw text. Start with `__main__.py`."""
