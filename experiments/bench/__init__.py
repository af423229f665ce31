"""The benchmark of every interface, beside the last release and spaCy. `make bench` runs it."""
