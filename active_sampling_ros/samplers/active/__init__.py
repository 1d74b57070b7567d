"""Active sampling: windows chosen from a posterior over where the peaks are.

sampler       the policy: explore, then refine
tuning        its constants
exploration   what is looked at without a reason: proposals, and the coarse grid
coarse_grid   that grid, and whose turn it is
attention     which of its windows the priors allow: texture, change and the ground
ground        the band of rows that objects of each size stand in
refinement    what is looked at for a reason: the windows around seeds
posterior     how likely each of those is to be a peak
observations  the responses so far
"""

from active_sampling_ros.samplers.active.sampler import ActiveSampler
from active_sampling_ros.samplers.active.tuning import Tuning

__all__ = ["ActiveSampler", "Tuning"]
