"""Whether the beam finds what a model scores best, and why that can be a worse tree."""
