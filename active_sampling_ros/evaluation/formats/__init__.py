"""Label files: CSV, YOLO, COCO, Pascal VOC, CVAT, labelme and MOT."""

from active_sampling_ros.evaluation.formats.loading import load_labels

__all__ = ["load_labels"]
