"""The whole pipeline in five languages, beside UDPipe 1."""
