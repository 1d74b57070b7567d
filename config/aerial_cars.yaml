# Cars seen from above, with the shipped Hit-or-Shift model:
#
#   ros2 launch active_sampling_ros active_sampling.launch.py image_topic:=/camera/image_raw \
#     params_file:=$(ros2 pkg prefix --share active_sampling_ros)/config/aerial_cars.yaml
#
# active_sampling.yaml lists the other parameters.
/**:
  ros__parameters:
    detector: hos
    model: ""  # the shipped cars, or the file that `active-sampling train` wrote
    threshold: 0.5

    # A car's length in pixels. With both at 0, three scales are searched, which find cars of about
    # 24 to 54 px. A 4.5 m car seen from h metres with a focal length of f pixels is 4.5 f / h long.
    # Every further scale costs time, and the small ones cost most.
    min_height: 0.0
    max_height: 0.0
