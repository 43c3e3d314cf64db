"""Compiles an MXNet checkpoint, saves it, loads it again and prints each image's top five.

python -m examples.mxnet_checkpoint resnet-50 kitten.jpg --labels synset.txt -o resnet-50.catm
"""

from pathlib import Path

import catamount
from examples.common import format_top_five, load_replicas, make_argument_parser, map_over_replicas

# The model zoo's ResNets normalize in their first layer, and expect 0-255 pixels resized by OpenCV.
PREPROCESS = {"preset": "raw", "interpolation": "opencv-linear"}


def main() -> None:
    parser = make_argument_parser(__doc__)
    parser.add_argument("checkpoint", type=Path, help="the prefix of the symbol and the weights")
    parser.add_argument("images", type=Path, nargs="+")
    parser.add_argument("--labels", type=Path)
    parser.add_argument("--size", type=int, default=224, help="the input height and width")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the artifact to write")
    args = parser.parse_args()

    catamount.compile(
        args.checkpoint,
        shapes={"data": (1, 3, args.size, args.size)},
        target=args.target,
        preprocess=PREPROCESS,
        labels=args.labels,
    ).save(args.output)

    # From here on only the artifact is needed, so the rest could run on another machine.
    replicas = load_replicas(args.output, args.groups)
    print(*map_over_replicas(format_top_five, replicas, args.images), sep="\n")


if __name__ == "__main__":
    main()
