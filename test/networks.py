"""Small, real ONNX networks in each YOLO layout, and scenes for them.

They find upright rectangles that are red (class 0) or blue (class 1), at any size from 8 to 256 px.
An anchor inside one measures how far it is to each side. So a network that is given the wrong
colour order names the wrong class, and one that is given the wrong range finds nothing.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from active_sampling_ros.geometry.boxes import ious

LAYOUTS = ["yolox", "v5", "v8", "end_to_end"]
NAMES = ["red", "blue"]
COLOURS = {"red": (0, 0, 255), "blue": (255, 0, 0)}
REACH = 256


class Builder:
    def __init__(self):
        self.nodes, self.weights = [], []

    def __call__(self, kind, *inputs, outputs=1, **attributes):
        names = [f"{kind}{len(self.nodes)}_{n}" for n in range(outputs)]
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def constant(self, value):
        value = np.asarray(value)
        value = value.astype(np.float32 if value.dtype.kind == "f" else np.int64)
        self.weights.append(numpy_helper.from_array(value, f"weight{len(self.weights)}"))
        return self.weights[-1].name


def masks(op, is_yolox, classes):
    """A plane for each class, which is 1 where a pixel has its colour."""
    weights = np.zeros((classes, 3, 1, 1))
    weights[:2, :, 0, 0] = [[1, -1, -1], [-1, -1, 1]][:classes]
    mixed = op("Conv", "images", weights[:, ::-1] / 255 if is_yolox else weights)
    is_colour = op("And", op("Greater", mixed, 0.35), op("Less", mixed, 1.5))
    return op("Cast", is_colour, to=TensorProto.FLOAT)


def head(op, planes, stride, layout):
    """(1, values, rows, columns): the anchors of one stride."""
    outside = op("Sub", 1.0, op("ReduceMax", planes, axes=[1]))
    ones, strides = op("Add", op("Mul", outside, 0.0), 1.0), [stride] * 2

    def at_anchors(plane):
        return op("MaxPool", plane, kernel_shape=[1, 1], strides=strides)

    corners, anchors = [], []
    for side, axis in enumerate([3, 2, 3, 2]):  # left, top, right, bottom
        counts = op("CumSum", ones, axis, reverse=side // 2)
        pads = [(REACH - 1) * (n == [1, 0, 3, 2][side]) for n in range(4)]
        shape = [1, REACH] if axis == 3 else [REACH, 1]
        gap = op(
            "MaxPool", op("Mul", outside, counts), kernel_shape=shape, pads=pads, strides=strides
        )
        run = op("Sub", at_anchors(counts), gap)
        anchors.append(at_anchors(counts))
        corners.append(gap if side < 2 else op("Add", op("Sub", anchors[side - 2], 1.0), run))
    low, high = op("Concat", *corners[:2], axis=1), op("Concat", *corners[2:], axis=1)
    centres, sides = op("Mul", op("Add", low, high), 0.5), op("Max", op("Sub", high, low), 1.0)
    scores = op("Mul", at_anchors(planes), 0.9)
    found = op("Sub", 1.0, at_anchors(outside))
    if layout == "yolox":
        cells = op("Sub", op("Concat", *anchors[:2], axis=1), 1.0)
        offsets = op("Div", op("Sub", centres, cells), float(stride))
        return op(
            "Concat", offsets, op("Log", op("Div", sides, float(stride))), found, scores, axis=1
        )
    if layout == "end_to_end":
        best = op("Cast", op("ArgMax", scores, axis=1), to=TensorProto.FLOAT)
        # As such a network does, it gives each object one strong box: here, its first anchor's.
        is_first = op("Less", op("Sub", op("Concat", *anchors[:2], axis=1), low), stride + 0.5)
        first = op("ReduceMin", op("Cast", is_first, to=TensorProto.FLOAT), axes=[1])
        return op("Concat", low, high, op("Mul", op("Mul", found, first), 0.9), best, axis=1)
    return op("Concat", centres, sides, *[found] * (layout == "v5"), scores, axis=1)


def network(path, layout="v8", size=None, *, rigid=False, names=NAMES, classes=2):
    """Write a network that states this width and height, if any. A `rigid` one takes no other.

    `names` go into its metadata.
    """
    op = Builder()
    planes = masks(op, layout == "yolox", classes)
    values = {"v8": 4 + classes, "end_to_end": 6}.get(layout, 5 + classes)
    heads = []
    for stride in (8, 16, 32):
        count = size[0] * size[1] // stride**2 if rigid else -1
        flat = op("Reshape", head(op, planes, stride, layout), [1, values, count])
        heads += [flat] * (3 if layout == "v5" else 1)
    output = op("Concat", *heads, axis=2)
    if layout != "v8":
        output = op("Transpose", output, perm=[0, 2, 1])
    if layout == "end_to_end":
        _, best = op("TopK", op("Gather", op("Squeeze", output, [0]), 4, axis=1), [300], outputs=2)
        output = op("Gather", output, best, axis=1)
    return save(path, op, output, [1, 3, *(size[::-1] if size else ["height", "width"])], names)


def save(path, op, output, input_shape=(1, 3, "height", "width"), names=None):
    values = [("images", input_shape), (output, None)]
    ends = ([helper.make_tensor_value_info(x, TensorProto.FLOAT, shape)] for x, shape in values)
    graph = helper.make_graph(op.nodes, "test", *ends, op.weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    if names:
        helper.set_model_props(model, {"names": str(dict(enumerate(names)))})
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return path


def rectangles(objects, size=(640, 480), seed=0):
    """A grey, softly patterned frame with these (label, box) pairs on it."""
    blotches = np.random.default_rng(seed).integers(90, 140, (size[1] // 16 + 1, size[0] // 16 + 1))
    grey = blotches.repeat(16, 0).repeat(16, 1)[: size[1], : size[0]]
    image = np.dstack([grey.astype(np.uint8)] * 3)
    for label, box in objects:
        left, top, right, bottom = (max(round(edge), 0) for edge in box)
        image[top:bottom, left:right] = COLOURS[label]
    return image


def assert_finds(found, objects, least_iou=0.75):
    """Each object is reported once, under its label, and nothing else is."""
    assert sorted(found.labels) == sorted(label for label, _ in objects)
    for label, box in objects:
        overlaps = ious(box, found.boxes)[0]
        assert overlaps.max() >= least_iou and found.labels[overlaps.argmax()] == label
