"""YOLO networks in ONNX files, on onnxruntime.

detector  the plugin
graph     loading a file, and freeing its size
stem      a faster first layer
layouts   what a network's input and output mean
names     the names of its classes
download  the networks that can be asked for by name
"""

from active_sampling_ros.detectors.onnx.detector import OnnxDetector

__all__ = ["OnnxDetector"]
