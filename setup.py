"""Packaging for both colcon and pip.

colcon installs no requirements: on a robot they come from package.xml, through rosdep.
"""

import subprocess
import sys
from glob import glob

from setuptools import find_packages, setup

PACKAGE = "active_sampling_ros"

LABELS_AND_PROGRESS = ["charset-normalizer", "PyYAML", "tqdm"]
EXTRAS = {
    "bags": ["apsw", "mcap", "PyYAML", "rosbags", "zstandard"],
    "evaluate": [*LABELS_AND_PROGRESS, "matplotlib"],
    "networks": ["onnx", "onnxruntime"],
    "train": [*LABELS_AND_PROGRESS, "scipy"],
}

# Prints NumPy's version if there is an OpenCV that pip did not install.
FIND_SYSTEM_OPENCV = """
from importlib import metadata, util
names = [str(package.metadata["Name"]).replace("_", "-") for package in metadata.distributions()]
if util.find_spec("cv2") and not any(x.startswith("opencv-") and "python" in x for x in names):
    print(metadata.version("numpy"))
"""


def numpy_and_opencv() -> list[str]:
    """Keep the distro's pair where there is one, because its cv_bridge is built against them.

    pip cannot see that OpenCV, so it would install another, and raise NumPy to suit it.
    """
    # -I looks past the isolation that pip builds in, at the environment that it installs into.
    probe = [sys.executable, "-I", "-c", FIND_SYSTEM_OPENCV]
    if version := subprocess.run(probe, capture_output=True, text=True).stdout.strip():
        # Beside the older coverage of Ubuntu 24.04, pip's numba fails to import.
        return [f"numpy=={version}", "coverage>=7.6.1"]
    return ["numpy>=1.21", "opencv-python>=4.5"]


setup(
    name=PACKAGE,
    version="0.1.0",
    description="Object detection on a robot's CPU that chooses where to look",
    license="Apache-2.0",
    license_files=["LICENSE", "NOTICE"],
    python_requires=">=3.10",
    packages=find_packages(include=[PACKAGE, f"{PACKAGE}.*"]),
    package_data={PACKAGE: ["models/*.npz", "demo/*.mp4"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml"]),
        (f"share/{PACKAGE}/hook", ["resource/tool_path.dsv"]),
        (f"share/{PACKAGE}/config", glob("config/*")),
        (f"share/{PACKAGE}/launch", glob("launch/*.launch.py")),
    ],
    zip_safe=False,
    install_requires=["numba>=0.55", "pillow>=9", "threadpoolctl", *numpy_and_opencv()],
    extras_require={
        **EXTRAS,
        "all": sorted({requirement for extra in EXTRAS.values() for requirement in extra}),
        # `colcon test` picks its runner from this extra.
        "test": ["pytest"],
    },
    entry_points={
        "console_scripts": [
            f"active-sampling = {PACKAGE}.cli.main:main",
            f"active_sampling_node = {PACKAGE}.ros.main:active_sampling",
            f"clip_player = {PACKAGE}.ros.clip_player:main",
            f"mspw_node = {PACKAGE}.ros.main:mspw",
            f"sliding_window_node = {PACKAGE}.ros.main:sliding_window",
        ],
        f"{PACKAGE}.detectors": [
            f"channels = {PACKAGE}.detectors.channels:ChannelsDetector",
            f"hog = {PACKAGE}.detectors.hog:HogDetector",
            f"hos = {PACKAGE}.detectors.hos:HosDetector",
        ],
    },
)
