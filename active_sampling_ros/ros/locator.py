"""After the detections: pair the frame with its depth, find the positions, and publish them."""

from __future__ import annotations

from collections import deque
from threading import Lock
from time import monotonic
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.camera import Depth, Lens, Mount
from active_sampling_ros.geometry.locating import SOURCES, locate
from active_sampling_ros.results import Found
from active_sampling_ros.ros import feeds, messages_3d
from active_sampling_ros.ros.messages import nanoseconds_of
from active_sampling_ros.ros.subscription import FrameSubscription
from active_sampling_ros.settings import Settings

# All in seconds.
SAME_MOMENT = 0.005  # no better depth image will come than one whose stamp is this near
MOST_SKEW = 0.05  # between the stamps of an image and its depth
MOST_WAIT = 0.2  # for depth that is late
MOST_EARLY = 2.0  # by which depth may arrive before its image
DEPTHS_KEPT = 16
OK = "ok"

OUTPUTS = (
    (Detection3DArray, "detections_3d", messages_3d.detections_3d_message),
    (MarkerArray, "~/markers", messages_3d.markers_message),
    (PointCloud2, "~/points", messages_3d.points_message),
)


class Sighting(NamedTuple):
    """A frame whose detections have been published."""

    header: Header
    arrived_at: float
    size: tuple[int, int]
    found: Found
    settings: Settings


class Locator:
    """Publishes the positions of one activation's frames, in order.

    The worker offers sightings, and the executor brings depth. Neither waits for the other: a
    sighting is published by whichever thread completes it.
    """

    def __init__(self, node: Node, overrides: QoSOverridingOptions) -> None:
        self._node, self._lock = node, Lock()
        self._publishers = {
            node.create_publisher(kind, topic, 10, qos_overriding_options=overrides): make
            for kind, topic, make in OUTPUTS
        }
        self._feeds: list[feeds.Feed] = []
        self._is_rectified = feeds.is_rectified(node)
        self._forget()

    def start(self) -> None:
        node = self._node
        self._feeds.append(feeds.InfoSubscription(node, self._take_info, self._watched))
        self._feeds.append(FrameSubscription(node, Image, feeds.DEPTH_TOPIC, self._take_depth))

    def stop(self) -> None:
        with self._lock:
            self._forget()
            while self._feeds:
                self._feeds.pop().close()

    def close(self) -> None:
        for publisher in self._publishers:
            self._node.destroy_publisher(publisher)

    def offer(self, sighting: Sighting) -> None:
        with self._lock:
            self._waiting.append((sighting, monotonic() + MOST_WAIT))
            self._publish_ready()

    def watch(self) -> None:
        """Follow the graph, and give up on late depth. Call it a few times a second."""
        for feed in self._feeds:
            feed.follow()
        with self._lock:
            self._publish_ready()

    def report(self) -> tuple[str, dict[str, str]]:
        """What keeps a subscriber from its positions, if anything, and the diagnostic values."""
        info, depth = self._feeds
        values = {
            "camera_info": self._info_state or feeds.silence_of(info),
            "depth": self._depth_state or feeds.silence_of(depth),
            "position_source": self._sources,
        }
        # Many cameras have no depth, so that is no fault unless somebody publishes it.
        faults = [values["camera_info"], values["depth"] if depth.publishers() else OK]
        faults = [fault for fault in (*faults, self._unplaced) if fault != OK]
        return faults[0] if faults and self._watched() else "", values

    def _forget(self) -> None:
        self._info: CameraInfo | None = None
        self._depths: deque[tuple[Image, float]] = deque(maxlen=DEPTHS_KEPT)
        self._waiting: deque[tuple[Sighting, float]] = deque()
        self._expects_depth = True  # until it has been waited for in vain
        self._info_state = self._depth_state = ""
        self._sources, self._unplaced = "none", OK

    def _take_info(self, info: CameraInfo) -> None:
        self._info, self._info_state = info, self._info_state or OK

    def _take_depth(self, message: Image) -> None:
        with self._lock:
            self._depths.append((message, monotonic()))
            self._expects_depth, self._depth_state = True, self._depth_state or OK
            self._publish_ready()

    def _watched(self) -> list[Any]:
        return [publisher for publisher in self._publishers if publisher.get_subscription_count()]

    def _publish_ready(self) -> None:
        """In order, the sightings whose depth has come, or will not."""
        while self._waiting:
            sighting, patient_until = self._waiting[0]
            skews = self._skews(sighting)
            is_awaited = self._expects_depth and all(skew < -SAME_MOMENT for skew, _ in skews)
            if is_awaited and self._node.count_publishers(self._feeds[1].topic):
                if monotonic() < patient_until:
                    return
                self._expects_depth = False
            self._waiting.popleft()
            self._publish(sighting, self._lens(sighting), self._depth(sighting, skews))

    def _skews(self, sighting: Sighting) -> list[tuple[float, Image]]:
        """The recent depth images, newest first, and how long after the image each was taken."""
        taken_at = _moment(sighting.header, sighting.arrived_at)
        return [
            (_moment(message.header, arrived_at) - taken_at, message)
            for message, arrived_at in reversed(self._depths)
            if arrived_at > sighting.arrived_at - MOST_EARLY
        ]

    def _lens(self, sighting: Sighting) -> Lens | None:
        if self._info is None:
            return None
        try:
            lens = feeds.lens_of(self._info, sighting.size, self._is_rectified)
        except InputError as error:
            self._info_state = f"{self._feeds[0].topic} is unusable: {error}"
            return None
        self._info_state = OK
        return lens

    def _depth(self, sighting: Sighting, skews: list[tuple[float, Image]]) -> Depth | None:
        if not skews:
            self._depth_state = ""
            return None
        skew, message = min(skews, key=lambda pair: abs(pair[0]))
        try:
            if abs(skew) > MOST_SKEW:
                raise InputError(
                    f"it is late or out of step: the nearest stamp is {skew:+.2f} s off"
                )
            depth = feeds.depth_of(message, sighting.size)
        except InputError as error:
            self._depth_state = f"{self._feeds[1].topic} is unusable: {error}"
            return None
        self._depth_state = OK
        return depth

    def _publish(self, sighting: Sighting, lens: Lens | None, depth: Depth | None) -> None:
        found, mount = sighting.found, Mount(*sighting.settings.mount)
        best = "depth" if depth is not None else "ground" if mount.height else "size"
        self._sources, self._unplaced = best if lens else "none", OK
        if not (watched := self._watched()):
            return
        located = locate(found.boxes, found.labels, sighting.size, lens, mount, depth)
        if used := [source or "none" for source in SOURCES if source in located.sources]:
            self._sources = ", ".join(used)
        if "none" in used:
            label = found.labels[located.sources.index("")]
            self._unplaced = f"a {label} has no depth and is not seen on the ground"
        placed = messages_3d.Placed(sighting.header, found, located, mount, sighting.settings.track)
        for publisher in watched:
            if (message := self._publishers[publisher](placed)) is not None:
                publisher.publish(message)


def _moment(header: Header, arrived_at: float) -> float:
    return nanoseconds_of(header.stamp) / 1e9 or arrived_at
