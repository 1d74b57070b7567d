"""From positions to ROS messages. An object that has none is left out of them."""

from __future__ import annotations

import math
from array import array
from collections.abc import Iterator
from colorsys import hsv_to_rgb
from typing import NamedTuple

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point, Pose, Vector3
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import ColorRGBA, Header
from vision_msgs.msg import BoundingBox3D, Detection3D, Detection3DArray, ObjectHypothesisWithPose
from visualization_msgs.msg import Marker, MarkerArray

from active_sampling_ros.geometry.camera import Mount
from active_sampling_ros.geometry.locating import Located, near_side_points
from active_sampling_ros.results import Found

ANY_ANGLE = math.pi**2 / 3  # the variance of an angle that is not known at all
MARKER_LIFETIME = Duration(sec=1)  # so that they go when the frames or the node do
TEXT_HEIGHT = 0.15  # in metres
GOLDEN_RATIO = 0.618  # hues this far apart stay distinct for longest

_XYZ = [
    PointField(name=name, offset=4 * place, datatype=PointField.FLOAT32, count=1)
    for place, name in enumerate("xyz")
]


class Placed(NamedTuple):
    """One frame's objects, and where they are."""

    header: Header
    found: Found
    located: Located
    mount: Mount
    has_identities: bool

    def boxes(self) -> Iterator[tuple[int, Pose, Vector3]]:
        """The row, pose and size of each object that has a position."""
        for row, source in enumerate(self.located.sources):
            if source:
                # Anything but a Python float in a float64 field is sent as garbage.
                centre = dict(zip("xyz", self.located.positions[row].tolist(), strict=True))
                size = dict(zip("xyz", self.located.sizes[row].tolist(), strict=True))
                yield row, Pose(position=Point(**centre)), Vector3(**size)

    def identity(self, row: int) -> str:
        return str(self.found.ids[row]) if self.has_identities else ""


def detections_3d_message(placed: Placed) -> Detection3DArray:
    header, found, covariances = placed.header, placed.found, placed.located.covariances
    message = Detection3DArray(header=header)
    for row, pose, size in placed.boxes():
        result, covariance = ObjectHypothesisWithPose(), ANY_ANGLE * np.eye(6)
        covariance[:3, :3] = covariances[row]
        result.hypothesis.class_id = found.labels[row]
        result.hypothesis.score = float(found.scores[row])
        result.pose.pose, result.pose.covariance = pose, covariance.ravel()
        box = BoundingBox3D(center=pose, size=size)
        message.detections.append(
            Detection3D(header=header, results=[result], bbox=box, id=placed.identity(row))
        )
    return message


def markers_message(placed: Placed) -> MarkerArray:
    """A box and a caption for each object, after a marker that clears the last frame's."""
    markers = [Marker(header=placed.header, action=Marker.DELETEALL)]
    for row, pose, size in placed.boxes():
        common = {"header": placed.header, "id": row, "lifetime": MARKER_LIFETIME}
        red, green, blue = hsv_to_rgb(int(placed.found.ids[row]) * GOLDEN_RATIO % 1, 0.8, 1.0)
        colour = ColorRGBA(r=red, g=green, b=blue, a=0.5)
        markers.append(
            Marker(ns="boxes", type=Marker.CUBE, pose=pose, scale=size, color=colour, **common)
        )
        x, y, z = pose.position.x, pose.position.y, pose.position.z
        name = f"{placed.found.labels[row]} {placed.identity(row)}".strip()
        markers.append(
            Marker(
                ns="captions",
                type=Marker.TEXT_VIEW_FACING,
                text=f"{name}\n{math.hypot(x, y, z):.1f} m ({placed.located.sources[row]})",
                pose=Pose(position=Point(x=x, y=y - size.y / 2 - 1.5 * TEXT_HEIGHT, z=z)),
                scale=Vector3(z=TEXT_HEIGHT),
                color=ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0),
                **common,
            )
        )
    return MarkerArray(markers=markers)


def points_message(placed: Placed) -> PointCloud2 | None:
    """None while something found has no position: a cloud says that all else is clear."""
    if not all(placed.located.sources):
        return None
    points = near_side_points(placed.located, placed.mount).astype("<f4")
    return PointCloud2(
        header=placed.header,
        height=1,
        width=len(points),
        fields=_XYZ,
        point_step=3 * points.itemsize,
        row_step=points.nbytes,
        data=array("B", points.tobytes()),
        is_dense=True,
    )
