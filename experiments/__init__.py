"""Benchmarks and studies. Each runs from the checkout as `python -m experiments.NAME`."""
