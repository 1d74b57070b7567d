"""A picture as another camera, on another day, might have seen it.

Objects and background get the same changes, or a classifier would learn the changes.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.geometry.images import Image

SMEAR = (3, 13)  # the least and most pixels
OVEREXPOSURE = (1.4, 3.2)  # times the brightness
UNDEREXPOSURE = (0.08, 0.3)
SHADE = (0.3, 0.65)  # the light that is left in a shadow
SHADOW = 60  # pixels: how far a shadow's corners lie from its middle

_TONES = np.linspace(0, 1, 256)

Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class Augmentation:
    """How much the views of a trainer vary. The defaults are those of `hog`."""

    mirror: bool = True  # whether upright objects are mirrored; those at any angle always are
    tilt: float = math.radians(3)  # of upright objects. These four are standard deviations.
    stretch: float = 0.07
    colour_cast: float = 0.06
    exposure: float = 0.25
    saturation: float = 1.3  # the most, as a factor
    blur: float = 1.6  # the largest sigma, in the view's pixels
    grey_share: float = 0.25
    blurred_share: float = 0.25
    noisy_share: float = 0.25
    smeared_share: float = 0.0  # by a camera that turns
    overexposed_share: float = 0.0
    underexposed_share: float = 0.0
    shaded_share: float = 0.0  # with hard shadows across them
    sharpened_share: float = 0.0
    recoloured_share: float = 0.0  # with the colour channels in another order


USUAL = Augmentation()


def random_pose(
    random: np.random.Generator, rotate: bool, augmentation: Augmentation = USUAL
) -> Matrix:
    """A 2x2 matrix that may mirror, and stretches and turns a little, or by any angle."""
    angle = random.uniform(0, 2 * math.pi) if rotate else random.normal(0, augmentation.tilt)
    width = math.exp(random.normal(0, augmentation.stretch))
    if (rotate or augmentation.mirror) and random.random() < 0.5:
        width = -width
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos * width, -sin], [sin * width, cos]])


class Scene:
    """An image to take views of."""

    def __init__(self, image: Image, augmentation: Augmentation = USUAL) -> None:
        self.augmentation, self.size = augmentation, (image.shape[1], image.shape[0])
        self._halvings: list[NDArray] = [image]

    def view(
        self, centre: NDArray, pose: Matrix, size: tuple[int, int], random: np.random.Generator
    ) -> Image:
        """A relit picture of `size`, with each point p at pose @ (p - centre) from its middle."""
        to_scene = np.linalg.inv(pose)
        halvings = max(int(math.log2(abs(np.linalg.det(to_scene))) / 2), 0)
        while len(self._halvings) <= halvings:
            self._halvings.append(cv2.pyrDown(self._halvings[-1]))
        # OpenCV counts from the middle of the first pixel, and boxes from its corner.
        origin = centre - 0.5 - to_scene @ (np.array(size) / 2 - 0.5)
        warped = cv2.warpAffine(
            self._halvings[halvings],
            np.column_stack([to_scene, origin]) / 2**halvings,
            size,
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REFLECT_101,
        )
        return _relit(warped, self.augmentation, random)


def _relit(image: NDArray, augmentation: Augmentation, random: np.random.Generator) -> NDArray:
    """Change the colour, exposure, haze, focus, motion blur and noise."""
    if image.ndim == 3 and random.random() < augmentation.grey_share:
        image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    if image.ndim == 3:
        saturation = random.uniform(0.5, augmentation.saturation)
        mixing = saturation * np.eye(3) + (1 - saturation) * np.array([0.114, 0.587, 0.299])
        if augmentation.recoloured_share and random.random() < augmentation.recoloured_share:
            mixing = random.permutation(mixing)
        cast = np.exp(random.normal(0, augmentation.colour_cast, (3, 1)))
        image = cv2.transform(image, cast * mixing)
    if augmentation.shaded_share and random.random() < augmentation.shaded_share:
        image = _shaded(image, random)
    gamma, gain = np.exp(random.normal(0, 0.25)), np.exp(random.normal(-0.1, augmentation.exposure))
    haze = random.exponential(0.04)
    if augmentation.overexposed_share and random.random() < augmentation.overexposed_share:
        gain = random.uniform(*OVEREXPOSURE)
    tones = haze + (1 - haze) * gain * _TONES**gamma
    if augmentation.underexposed_share and random.random() < augmentation.underexposed_share:
        tones = tones.clip(0, 1) * random.uniform(*UNDEREXPOSURE)
    image = cv2.LUT(image, np.rint(255 * tones.clip(0, 1)).astype(np.uint8))
    if random.random() < augmentation.blurred_share:
        across, down = random.uniform(0.4, (augmentation.blur, 0.75 * augmentation.blur))
        image = cv2.GaussianBlur(image, (5, 5), sigmaX=across, sigmaY=down)
    elif augmentation.sharpened_share and random.random() < augmentation.sharpened_share:
        amount = random.uniform(0.3, 1.2)
        image = cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (5, 5), 1), -amount, 0)
    if augmentation.smeared_share and random.random() < augmentation.smeared_share:
        image = cv2.blur(image, (int(random.integers(*SMEAR, endpoint=True)) | 1, 1))
    if random.random() < augmentation.noisy_share:
        noise = random.integers(0, 256, image.shape, np.uint8)
        strength = random.uniform(0.02, 0.08)
        image = cv2.addWeighted(image, 1, noise, strength, -127.5 * strength)
    return image


def _shaded(image: NDArray, random: np.random.Generator) -> NDArray:
    """Under triangular shadows, which cover about half of it."""
    count = image.shape[0] * image.shape[1] // SHADOW**2 + 1
    corners = random.uniform(0, image.shape[1::-1], (count, 1, 2))
    corners = corners + random.normal(0, SHADOW, (count, 3, 2))
    shadows = cv2.fillPoly(np.zeros(image.shape[:2], np.uint8), list(corners.astype(np.int32)), 1)
    dark = cv2.convertScaleAbs(image, alpha=random.uniform(*SHADE))
    return cv2.copyTo(dark, shadows, image.copy())
