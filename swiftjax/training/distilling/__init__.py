"""Distillation: a large teacher labels plain text, and a fast student learns from that.

Start with `steps.py`, which runs the others in order.
"""
