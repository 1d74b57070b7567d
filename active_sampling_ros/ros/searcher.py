"""One frame's way through the node: message, array, search, boxes, message, positions."""

from __future__ import annotations

from dataclasses import dataclass, field
from threading import Lock
from time import monotonic
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import QoSPolicyKind
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import CompressedImage, Image
from vision_msgs.msg import Detection2DArray

from active_sampling_ros.drawing import annotate
from active_sampling_ros.errors import DetectorError, InputError
from active_sampling_ros.media.encodings import Scaler
from active_sampling_ros.pipeline import Pipeline
from active_sampling_ros.ros.camera import Transport
from active_sampling_ros.ros.locator import Locator, Sighting
from active_sampling_ros.ros.messages import (
    detections_message,
    image_message,
    jpeg_message,
    nanoseconds_of,
    seconds_since,
)
from active_sampling_ros.ros.parameters import Parameters, live_values
from active_sampling_ros.ros.subscription import OVERRIDABLE
from active_sampling_ros.ros.tally import Answer, Tally
from active_sampling_ros.ros.worker import Worker
from active_sampling_ros.runtime.threads import limit_library_threads


class FrameClock:
    """The frames' times: by their stamps, or by their arrival where those are zero or go back."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._last: tuple[int, float] | None = None

    def time_of(self, stamp: int, arrived_at: float) -> float:
        """Seconds since the first frame, for a stamp in nanoseconds."""
        if self._last is not None:
            last_stamp, last_arrival = self._last
            stamped = 0 < last_stamp < stamp
            self._seconds += (stamp - last_stamp) / 1e9 if stamped else arrived_at - last_arrival
        self._last = (stamp, arrived_at)
        return self._seconds


@dataclass
class Activation:
    """From an activate to the next deactivate. A frame is answered only within its own."""

    transport: Transport
    tally: Tally
    scaler: Scaler = field(default_factory=Scaler)
    clock: FrameClock = field(default_factory=FrameClock)
    fresh: bool = True  # whether the pipeline has yet to forget what came before
    over: bool = False
    publishing: Lock = field(default_factory=Lock)


class Arrival(NamedTuple):
    message: Any
    at: float
    activation: Activation


class Searcher:
    """Answers the frames that it is offered from a thread of its own."""

    def __init__(self, node: Node, parameters: Parameters) -> None:
        self._node, self._parameters = node, parameters
        self._applied = parameters.choice.settings
        limit_library_threads(self._applied.threads)
        overrides = QoSOverridingOptions((*OVERRIDABLE, QoSPolicyKind.RELIABILITY))
        self._detections = node.create_publisher(
            Detection2DArray, "detections", 10, qos_overriding_options=overrides
        )
        self._debug_images = {
            node.create_publisher(kind, topic, 1, qos_overriding_options=overrides): make
            for kind, topic, make in (
                (Image, "~/debug_image", image_message),
                (CompressedImage, "~/debug_image/compressed", jpeg_message),
            )
        }
        self.locator = Locator(node, overrides)
        self.tally = Tally(node.get_logger())
        self._activation: Activation | None = None
        self._worker = Worker(self._handle, lambda: parameters.options["max_rate"])

    def start(self, transport: Transport) -> Tally:
        self.tally = Tally(self._node.get_logger())
        self.locator.start()
        self._activation = Activation(transport, self.tally)
        return self.tally

    def finish_frame(self) -> None:
        """Wait for the frame in hand, unless it is stuck."""
        self._worker.finish_item()

    def stop(self) -> None:
        """Return at once, even in mid-frame. Nothing is published afterwards."""
        if self._activation is not None:
            with self._activation.publishing:
                self._activation.over = True
        self._activation = None
        self.locator.stop()
        self._worker.offer(None)

    def close(self) -> None:
        self._worker.close()
        self.locator.close()
        for publisher in (self._detections, *self._debug_images):
            self._node.destroy_publisher(publisher)

    def offer(self, message: Any) -> None:
        """Put a frame next in line, after a check: a bad one must not push a good one out."""
        if self._activation is None:
            return
        self.tally.count_received()
        try:
            self._activation.transport.check(message)
        except InputError as error:
            self.tally.count_bad(str(error))
            return
        if self._worker.offer(Arrival(message, monotonic(), self._activation)):
            self.tally.count_skipped(on_purpose=self._parameters.options["max_rate"] > 0)

    def _handle(self, arrival: Arrival) -> None:
        tally = arrival.activation.tally
        tally.busy_since = monotonic()
        try:
            self._answer(arrival)
        except DetectorError as error:
            tally.count_failed(str(error))
        except InputError as error:
            tally.count_bad(str(error))
        except BaseException as error:  # not even a plugin's sys.exit() may end the thread unseen
            tally.count_failed(repr(error))
        finally:
            tally.busy_since = None

    def _answer(self, arrival: Arrival) -> None:
        activation, header = arrival.activation, arrival.message.header
        image = activation.transport.decode(arrival.message, activation.scaler)
        time = activation.clock.time_of(nanoseconds_of(header.stamp), arrival.at)
        pipeline = self._prepared_pipeline(activation)
        if pipeline is None:  # the node was deactivated meanwhile
            return
        began = monotonic()
        found = pipeline.detect(image, time=time)
        searched = monotonic() - began

        detections = detections_message(found, header, identities=self._applied.track)
        with activation.publishing:
            if activation.over:
                return
            self._detections.publish(detections)
            age = seconds_since(header.stamp, self._node.get_clock().now())
            watched = [x for x in self._debug_images if x.get_subscription_count()]
        effort = (found.windows, found.budget, found.cut_short, self._applied.deadline_ms / 1000)
        activation.tally.count_answered(Answer(searched, monotonic() - arrival.at, age, *effort))

        sighting = Sighting(header, arrival.at, image.shape[1::-1], found, self._applied)
        with activation.publishing:
            if not activation.over:
                self.locator.offer(sighting)

        if watched:
            drawn = annotate(image, found, windows=True, ids=self._applied.track)
            for publisher in watched:
                picture = self._debug_images[publisher](drawn, header)
                with activation.publishing:
                    if not activation.over:
                        publisher.publish(picture)

    def _prepared_pipeline(self, activation: Activation) -> Pipeline | None:
        settings, pipeline = self._parameters.choice
        if pipeline is None or activation.over:
            return None
        if settings is not self._applied:
            pipeline.update(**live_values(settings))
            if settings.threads != self._applied.threads:
                limit_library_threads(settings.threads)
            self._applied = settings
        if activation.fresh:
            pipeline.reset()
            activation.fresh = False
        return pipeline
