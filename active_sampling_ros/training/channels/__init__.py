"""Training `channels`."""
