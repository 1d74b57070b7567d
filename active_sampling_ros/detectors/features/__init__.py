"""Kernels that several detectors compute their features with."""
