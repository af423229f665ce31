"""swiftjax beside spaCy and UDPipe, on the same sentences and cores."""
