"""The verifier's network, in plain floating point."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from active_sampling_ros.detectors.channels.network import CEILING


def plain_outputs(layers, values):
    for weights, biases, stride in layers:
        patches = sliding_window_view(values, weights.shape[:2], (1, 2))[:, ::stride, ::stride]
        sums = np.tensordot(patches, weights, ((4, 5, 3), (0, 1, 2))) + biases
        values = sums.clip(0, CEILING)
    return sums[:, 0, 0]
