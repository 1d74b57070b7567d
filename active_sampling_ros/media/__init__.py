"""Images, folders, videos, bags and streams, as uint8 frames in BGR or grey."""

from pathlib import Path

from active_sampling_ros.media.bags import Bag, is_bag
from active_sampling_ros.media.sources import Picture, Source, Stills
from active_sampling_ros.media.streams import Stream, is_webcam
from active_sampling_ros.media.video import VIDEO_SUFFIXES, Video
from active_sampling_ros.runtime.addresses import is_address

__all__ = ["Picture", "Source", "open_source"]


def open_source(path: str | Path, topic: str | None = None, *, fps: float | None = None) -> Source:
    """Open an image, a folder of images, a video, the image `topic` of a bag, or a stream.

    An `fps` says that a folder's images are one camera's frames, and how far apart.
    """
    if isinstance(path, str) and (is_address(path) or is_webcam(path)):
        return Stream(path)
    path = Path(path)
    if is_bag(path):
        return Bag(path, topic)
    if path.is_file() and path.suffix.lower() in VIDEO_SUFFIXES:
        return Video(path)
    return Stills(path, fps)
