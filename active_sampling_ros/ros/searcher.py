"""One frame's way through the node: message, array, search, boxes, message."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from threading import Lock
from time import monotonic
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import QoSPolicyKind
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from active_sampling_ros.drawing import annotate
from active_sampling_ros.errors import DetectorError, InputError
from active_sampling_ros.pipeline import Pipeline
from active_sampling_ros.ros.camera import OVERRIDABLE, Transport
from active_sampling_ros.ros.messages import detections_message, image_message, seconds_since
from active_sampling_ros.ros.parameters import Parameters, live_values
from active_sampling_ros.ros.tally import Answer, Tally
from active_sampling_ros.ros.worker import Worker
from active_sampling_ros.runtime.threads import limit_library_threads


@dataclass
class Activation:
    """From an activate to the next deactivate. A frame is answered only within its own."""

    transport: Transport
    tally: Tally
    fresh: bool = True  # whether the pipeline has yet to forget what came before
    over: bool = False
    publishing: Lock = field(default_factory=Lock)


class Arrival(NamedTuple):
    message: Any
    at: float
    activation: Activation


class Searcher:
    """Loads the model, and answers the frames that it is offered from a thread of its own."""

    def __init__(self, node: Node, parameters: Parameters) -> None:
        self._node, self._parameters = node, parameters
        self._applied = parameters.settings
        self.pipeline = Pipeline(**asdict(self._applied))
        limit_library_threads(self._applied.threads)
        self.pipeline.warm_up()
        overrides = QoSOverridingOptions((*OVERRIDABLE, QoSPolicyKind.RELIABILITY))
        self._detections = node.create_publisher(
            Detection2DArray, "detections", 10, qos_overriding_options=overrides
        )
        self._debug_images = node.create_publisher(
            Image, "~/debug_image", 1, qos_overriding_options=overrides
        )
        self.tally = Tally(node.get_logger())
        self._activation: Activation | None = None
        self._worker = Worker(self._handle, lambda: parameters.options["max_rate"])

    def start(self, transport: Transport) -> None:
        self.tally = Tally(self._node.get_logger())
        self._activation = Activation(transport, self.tally)

    def stop(self) -> None:
        """Return at once, even in mid-frame. Nothing is published afterwards."""
        if self._activation is not None:
            with self._activation.publishing:
                self._activation.over = True
        self._activation = None
        self._worker.offer(None)

    def close(self) -> None:
        self._worker.close()
        self._node.destroy_publisher(self._detections)
        self._node.destroy_publisher(self._debug_images)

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
        image = activation.transport.decode(arrival.message)
        self._prepare_pipeline(activation)
        began = monotonic()
        found = self.pipeline.detect(image)
        searched = monotonic() - began

        detections = detections_message(found, header, identities=self._applied.track)
        with activation.publishing:
            if activation.over:
                return
            self._detections.publish(detections)
            age = seconds_since(header.stamp, self._node.get_clock().now())
            watched = self._debug_images.get_subscription_count() > 0
        effort = (found.windows, found.budget, found.cut_short, self._applied.deadline_ms / 1000)
        activation.tally.count_answered(Answer(searched, monotonic() - arrival.at, age, *effort))

        if watched:
            drawn = annotate(image, found, windows=True, ids=self._applied.track)
            picture = image_message(drawn, header)
            with activation.publishing:
                if not activation.over:
                    self._debug_images.publish(picture)

    def _prepare_pipeline(self, activation: Activation) -> None:
        settings = self._parameters.settings
        if settings is not self._applied:
            self.pipeline.update(**live_values(settings))
            if settings.threads != self._applied.threads:
                limit_library_threads(settings.threads)
            self._applied = settings
        if activation.fresh:
            self.pipeline.reset()
            activation.fresh = False
