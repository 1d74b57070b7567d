# Every parameter of the nodes, at its default. Copy this file, change what you need, and pass it:
#
#   ros2 launch active_sampling_ros active_sampling.launch.py params_file:=my_robot.yaml
#
# `/**` fits a node of any name in any namespace. Unless a comment says otherwise, a parameter can
# be changed with `ros2 param set` while the node runs, and applies from the next frame.
/**:
  ros__parameters:
    # --- What to find.
    detector: channels  # channels, hog, hos, onnx, or a plugin of your own
    model: ""  # a .npz or .onnx file, or yolox-nano; empty means the one that the plugin ships
    targets: ""  # the labels to report, such as [person, car] or "person,car"; empty is all
    threshold: 0.5  # the lowest score reported, a probability

    # --- Where to look. Narrowing these is the cheapest way to save time.
    min_height: 0.0  # in pixels; 0 is the detector's own, and less than that enlarges the frame
    max_height: 0.0  # in pixels; 0 is the detector's own
    region: [0.0, 0.0, 1.0, 1.0]  # xmin, ymin, xmax, ymax as shares; give each a decimal point

    # --- How hard to look.
    # sampler: active  # active, paper, mspw or sliding; each executable has its own default
    budget: 0.0  # windows a frame: a count above 1, a share of a full scan up to 1, 0 for the default
    deadline_ms: 0.0  # stop searching after this long, and report what was found; 0 is off
    max_rate: 0.0  # the most frames searched a second; 0 is off
    track: true  # start from the last frame, and put identities in Detection2D.id
    threads: 1  # also the limit for OpenCV and BLAS
    seed: 0

    # --- Where the camera is, for positions without depth.
    camera_height_m: 0.0  # above level ground; 0 is unknown
    camera_pitch_deg: 0.0  # positive downwards
    camera_roll_deg: 0.0  # positive when the right side is lower

    # --- The node.
    autostart: true  # false leaves configuring and activating to a manager; read at start
    image_transport: raw  # compressed takes image_raw/compressed; applies at activation

    # The subscription matches the camera's reliability. To force one, name the topic in full:
    # qos_overrides:
    #   /camera/image_raw:
    #     subscription:
    #       reliability: best_effort
