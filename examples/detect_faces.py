"""Detects faces with YuNet, and prints one line of JSON with the boxes for each image.

python -m examples.detect_faces yunet_s_320_320.onnx street.jpg
"""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import catamount
from examples.common import make_argument_parser, map_over_replicas

PREPROCESS = {
    "preset": "raw",
    "fit": "letterbox",
    "interpolation": "opencv-linear",
    "channels": "bgr",
}
STRIDES = (8, 16, 32)
SCORE_THRESHOLD = 0.6
IOU_THRESHOLD = 0.3

Floats = NDArray[np.floating]


def decode_boxes(outputs: catamount.Outputs, width: int) -> tuple[Floats, Floats]:
    """Returns a box, as [[left, top], [right, bottom]], and a score for each grid cell."""
    boxes, scores = [], []
    for stride in STRIDES:
        classes, objectness, cells = (outputs[f"{k}_{stride}"][0] for k in ("cls", "obj", "bbox"))
        rows, columns = np.divmod(np.arange(len(cells)), width // stride)
        centers = np.stack([columns, rows], 1) + cells[:, :2]
        half_sizes = np.exp(cells[:, 2:]) / 2
        boxes.append(np.stack([centers - half_sizes, centers + half_sizes], 1) * stride)
        scores.append(np.sqrt(classes * objectness)[:, 0])
    return np.concatenate(boxes), np.concatenate(scores)


def compute_iou(a: Floats, b: Floats) -> float:
    """Returns the intersection over union of two boxes."""
    intersection = (np.minimum(a[1], b[1]) - np.maximum(a[0], b[0])).clip(0).prod()
    return float(intersection / ((a[1] - a[0]).prod() + (b[1] - b[0]).prod() - intersection))


def detect_faces(model: catamount.Model, image: Path) -> str:
    prepared = model.preprocess(image)
    boxes, scores = decode_boxes(model.run(prepared), width=prepared.array.shape[3])
    boxes = (boxes - prepared.offset) / prepared.scale  # To the image's coordinates.

    kept: list[int] = []  # Greedy non-maximum suppression.
    for i in sorted(np.flatnonzero(scores >= SCORE_THRESHOLD), key=lambda i: -scores[i]):
        if all(compute_iou(boxes[i], boxes[j]) <= IOU_THRESHOLD for j in kept):
            kept.append(int(i))
    faces = [{"box": boxes[i].ravel().round(1).tolist(), "score": float(scores[i])} for i in kept]
    return json.dumps({"image": str(image), "faces": faces})


def main() -> None:
    parser = make_argument_parser(__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("images", type=Path, nargs="+")
    args = parser.parse_args()

    catamount.set_core_groups([1] * args.groups)
    model = catamount.compile(args.model, target=args.target, preprocess=PREPROCESS, group=0)
    replicas = [model, *map(model.replicate, range(1, args.groups))]
    print(*map_over_replicas(detect_faces, replicas, args.images), sep="\n")


if __name__ == "__main__":
    main()
