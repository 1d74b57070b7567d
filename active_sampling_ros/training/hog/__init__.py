"""Training `hog`."""
