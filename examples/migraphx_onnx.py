"""Parses an ONNX model, compiles it for a GPU and runs it on arrays, through the MIGraphX API.

python -m examples.migraphx_onnx dm_nfnet_f0.onnx first.npy second.npy
"""

from pathlib import Path

import numpy as np

import catamount
from catamount import migraphx
from examples.common import make_argument_parser, map_over_replicas


def compile_program(path: Path, target: str) -> migraphx.program:
    program = migraphx.parse_onnx(path)
    program.compile(migraphx.get_target(target))
    return program


def format_top_class(program: migraphx.program, array: Path) -> str:
    (name,) = program.get_parameter_names()
    results = program.run({name: np.load(array)})
    return f"{array}: class {np.argmax(np.array(results[0]))}"


def main() -> None:
    parser = make_argument_parser(__doc__, target="gpu")
    parser.add_argument("model", type=Path)
    parser.add_argument("arrays", type=Path, nargs="+", help=".npy files of the input's shape")
    args = parser.parse_args()

    catamount.set_core_groups([1] * args.groups)  # Programs are assigned to them round-robin.
    programs = [compile_program(args.model, args.target) for _ in range(args.groups)]
    print(programs[0].get_parameter_names())
    print(programs[0].get_parameter_shapes())
    print(programs[0].get_output_shapes())
    print(*map_over_replicas(format_top_class, programs, args.arrays), sep="\n")


if __name__ == "__main__":
    main()
