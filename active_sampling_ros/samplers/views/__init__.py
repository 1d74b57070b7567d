"""The samplers of a network, whose windows are scored a whole view at a time.

sliding      everything, as finely as the budget allows
active       the views that are worth their cost
tuning       its constants
demands      what is worth a look, and the view that serves it best
newcomers    where objects may have appeared unseen
"""

from active_sampling_ros.samplers.views.active import ActiveViews
from active_sampling_ros.samplers.views.sliding import SlidingViews

__all__ = ["ActiveViews", "SlidingViews"]
