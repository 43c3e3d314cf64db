"""Quantizes, compiles and partitions a Caffe training network, then serves and benchmarks it.

python -m examples.caffe_service train_val.prototxt googlenet.caffemodel images/ cat.jpg -o g.catm
"""

import json
import subprocess
from pathlib import Path

from examples.common import echo_and_run, make_argument_parser


def main() -> None:
    parser = make_argument_parser(__doc__)
    parser.add_argument("prototxt", type=Path)
    parser.add_argument("caffemodel", type=Path)
    parser.add_argument("calibration", type=Path, help="a directory of representative images")
    parser.add_argument("image", type=Path)
    parser.add_argument("--labels", type=Path)
    parser.add_argument("--port", default="5000", help="0 selects a free port")
    parser.add_argument("--seconds", default="10", help="the duration of the benchmark")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the artifact to write")
    args = parser.parse_args()

    # The data layer defines the preprocessing. With a GPU, the LRN layers stay on the host.
    files = (args.prototxt, args.caffemodel, "-o", args.output)
    labels = ("--labels", args.labels) if args.labels else ()
    int8 = ("--precision", "int8", "--calibrate", args.calibration)
    partitioning = ("--target", args.target, "--on-cpu", "lrn")
    echo_and_run("catamount", "compile", *files, *labels, *int8, *partitioning)

    groups = ",".join("1" * args.groups)
    serve = ["catamount", "serve", args.output, "--core-groups", groups, "--port", args.port]
    with subprocess.Popen([*serve, "--json"], stdout=subprocess.PIPE) as server:
        try:
            if not (server.stdout and (startup_line := server.stdout.readline())):
                raise SystemExit(server.wait())
            url = f"{json.loads(startup_line)['url']}/predict"
            echo_and_run("curl", "-sS", "--fail-with-body", "-F", f"image=@{args.image}", url)
            load_options = ("--concurrency", str(2 * args.groups), "--seconds", args.seconds)
            echo_and_run("catamount", "bench", url, "--image", args.image, *load_options)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
