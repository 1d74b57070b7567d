"""Pictures whose edges cut an object."""

import numpy as np

from active_sampling_ros.geometry.boxes import ious


def cropped(image, box, shares):
    """The image without these shares of `box` at its left, top, right and bottom, and the rest."""
    edges = box + np.tile(box[2:] - box[:2], 2) * shares * (1, 1, -1, -1)
    left, top, right, bottom = np.where(shares, edges, (0, 0, *image.shape[1::-1])).astype(int)
    visible = (box - (left, top) * 2).clip(0, (right - left, bottom - top) * 2)
    return image[top:bottom, left:right], visible


def is_found_cut(found, visible):
    return found.truncated[ious(found.boxes, visible)[:, 0] >= 0.5].any()
