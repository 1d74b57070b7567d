"""Training `hos`."""
