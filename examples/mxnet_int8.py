"""Compiles a model that MXNet quantized, for a Cascade Lake CPU that need not be this machine's.

python -m examples.mxnet_int8 resnet50_v1-quantized kitten.jpg --labels synset.txt -o int8.catm
"""

from pathlib import Path

import catamount
from examples.common import format_top_five, load_replicas, make_argument_parser, map_over_replicas


def main() -> None:
    parser = make_argument_parser(__doc__, target="cascadelake")
    parser.add_argument("checkpoint", type=Path, help="the prefix of the symbol and the weights")
    parser.add_argument("images", type=Path, nargs="+")
    parser.add_argument("--labels", type=Path)
    parser.add_argument("--size", type=int, default=224, help="the input height and width")
    parser.add_argument("--calibrate", type=Path, help="a .rec file, to quantize a float model")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the artifact to write")
    args = parser.parse_args()

    model = catamount.compile(
        args.checkpoint,
        shapes={"data": (1, 3, args.size, args.size)},
        target=args.target,
        preprocess="torchvision",  # Gluon's models use the same crop, mean and std.
        labels=args.labels,
        precision="int8",
        calibration=args.calibrate,
    )
    model.save(args.output)
    layers = [layer for segment in model.describe().segments for layer in segment.layers]
    print("layers in int8:", sum(layer.precision == "int8" for layer in layers))

    # On a different CPU, loading builds a new plan. The integer results are identical.
    replicas = load_replicas(args.output, args.groups)
    print(*map_over_replicas(format_top_five, replicas, args.images), sep="\n")


if __name__ == "__main__":
    main()
