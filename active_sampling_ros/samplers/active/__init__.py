"""Active sampling: windows chosen from a posterior over where the peaks are."""

from active_sampling_ros.samplers.active.sampler import ActiveSampler

__all__ = ["ActiveSampler"]
