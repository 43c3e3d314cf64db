"""Runs existing models: tensorflow_files.py DIRECTORY (MODEL INPUT SHAPE OUTPUT)..."""

import sys
from pathlib import Path

import tensorflow as tf
from tensorflow_cases import run_graph, run_saved_model, sample_normal, save_run

if __name__ == "__main__":
    arguments = sys.argv[2:]
    for path, name, shape, output in zip(*[iter(arguments)] * 4, strict=True):
        model = Path(path)
        inputs = {name: sample_normal(*map(int, shape.split("x")))}
        if model.is_dir():
            outputs = run_saved_model(model, inputs)
        else:
            graph_def = tf.compat.v1.GraphDef.FromString(model.read_bytes())
            outputs = run_graph(graph_def, inputs, [output])
        save_run(Path(sys.argv[1]) / model.stem, 0, inputs, outputs)
