# Lines to merge into Nav2's parameters, so that the robot slows down near what the node finds.
# They were never run under Nav2, and this is no safety device. See docs/tracking.md.
collision_monitor:
  ros__parameters:
    source_timeout: 1.0  # no cloud comes while something found has no position
    polygons: [near_people]
    near_people:
      type: circle
      radius: 1.5
      action_type: slowdown
      slowdown_ratio: 0.3
      min_points: 4  # Humble has max_points: 3 instead
    observation_sources: [people]
    people:
      type: pointcloud
      topic: active_sampling/points
      min_height: 0.05
      max_height: 2.0
