"""The lifecycle: what exists in which state."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParameters, SetParametersAtomically
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from active_sampling_ros.errors import InputError
from active_sampling_ros.ros.bond import Bond
from active_sampling_ros.ros.camera import TRANSPORTS, Camera
from active_sampling_ros.ros.diagnostics import Diagnostics
from active_sampling_ros.ros.loading import in_background, settle_memory
from active_sampling_ros.ros.parameters import LOADING, Parameters
from active_sampling_ros.ros.searcher import Searcher
from active_sampling_ros.ros.subscription import NO_EVENTS

WATCH_SECONDS = 0.2
SUCCESS, FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE


class DetectionNode(LifecycleNode):
    """Answers images with detections.

    Configured, it has a model and a searcher, with the worker thread and the publishers. Active, it
    has a camera and a bond too. All runs on the executor's thread, but for loading a new model.
    """

    def __init__(self, name: str, sampler: str) -> None:
        super().__init__(name)
        self._searcher: Searcher | None = None
        self._camera: Camera | None = None
        self._diagnostics = Diagnostics(self)
        # Simulated time may stand still or jump back, and the node must keep watch meanwhile.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(WATCH_SECONDS, self._watch, clock=steady)
        self._bond = Bond(self, steady)
        self._choices = Parameters(self, sampler)
        self._take_over_services()

    def autostart(self) -> bool:
        """Configure and activate, unless that is left to a manager. False means that it failed."""
        if not self._choices.options["autostart"]:
            self.get_logger().info("autostart is off: waiting to be configured and activated")
            return True
        return self.trigger_configure() == SUCCESS and self.trigger_activate() == SUCCESS

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt("configure", self._configure, undo=self._clean_up)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt("activate", self._activate, undo=self._deactivate)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._deactivate()
        return SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._clean_up()
        settle_memory()
        return SUCCESS

    def on_error(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self.on_cleanup(state)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._diagnostics.close()
        return self.on_cleanup(state)

    def create_publisher(self, *arguments: Any, **options: Any) -> Any:
        """Without rclpy's warnings of a mismatch, which the subscriber gives too.

        The executor would go through each publisher's for every message that comes in.
        """
        return super().create_publisher(*arguments, **{"event_callbacks": NO_EVENTS, **options})

    def destroy_node(self) -> None:
        self._clean_up()
        super().destroy_node()

    def _configure(self) -> None:
        self._searcher = Searcher(self, self._choices)
        self._choices.load()
        settle_memory()

    def _activate(self) -> None:
        assert self._searcher is not None
        transport = self._choices.options["image_transport"]
        tally = self._searcher.start(TRANSPORTS[transport])
        self._camera = Camera(self, TRANSPORTS[transport], self._searcher.offer, tally.count_lost)
        self._bond.form()

    def _deactivate(self) -> None:
        self._bond.dissolve()
        if self._searcher is not None:
            self._searcher.stop()
        if self._camera is not None:
            self._camera.close()
        self._camera = None

    def _clean_up(self) -> None:
        self._deactivate()
        if self._searcher is not None:
            self._searcher.close()
            self._searcher = None
            self._choices.unload()

    def _attempt(
        self, transition: str, step: Callable[[], None], undo: Callable[[], None]
    ) -> TransitionCallbackReturn:
        """Take a step that can fail. rclpy would swallow the reason."""
        try:
            step()
        except Exception as error:
            reason = str(error) if isinstance(error, InputError) else repr(error)
            self._report_fault(f"Cannot {transition}: {reason}")
            undo()
            return FAILURE
        self._diagnostics.fault = ""
        return SUCCESS

    def _watch(self) -> None:
        if self._camera is None or self._searcher is None:
            self._diagnostics.report_idle("Unconfigured" if self._searcher is None else "Inactive")
        elif breakdown := self._searcher.tally.breakdown:
            self._report_fault(f"Deactivated, because the search fails on every frame: {breakdown}")
            self.trigger_deactivate()
        else:
            self._bond.watch()
            self._camera.watch()
            tally, locator = self._searcher.tally, self._searcher.locator
            locator.watch()
            self._diagnostics.report_active(self._camera, tally, locator)

    def _report_fault(self, fault: str) -> None:
        self.get_logger().error(fault)
        self._diagnostics.fault = fault

    def _take_over_services(self) -> None:
        # One change at a time: while a model loads, other changes wait, and all else goes on.
        changes = MutuallyExclusiveCallbackGroup()
        wrappers: dict[Any, Callable] = {
            ChangeState: self._refuse_if_invalid,
            SetParameters: self._set_parameters,
            SetParametersAtomically: self._set_parameters,
        }
        for service in self.services:
            if wrapper := wrappers.get(service.srv_type):
                service.callback = partial(wrapper, service.callback)
                service.callback_group = changes
                changes.add_entity(service)

    async def _set_parameters(self, set_them: Callable, request: Any, response: Any) -> Any:
        """The reply waits until a new model has loaded or failed, but the frames do not."""
        if LOADING.isdisjoint(parameter.name for parameter in request.parameters):
            return set_them(request, response)

        def load() -> None:
            loads = self._choices.loads
            set_them(request, response)
            self._choices.show_detector()
            if self._searcher is not None and self._choices.loads > loads:
                self._searcher.finish_frame()  # which may be the old model's last
                settle_memory()

        assert self.executor is not None
        await in_background(self.executor, load)
        return response

    def _refuse_if_invalid(self, change_state: Callable, request: Any, response: Any) -> Any:
        """Before Lyrical, a transition that this state lacks raises out of the executor."""
        try:
            return change_state(request, response)
        except RuntimeError:
            self.get_logger().warning(
                f"Refused transition {request.transition.id}: this state does not have it"
            )
            response.success = False
            return response
