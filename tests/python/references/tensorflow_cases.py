"""Helpers with which the TensorFlow scripts write a model and its reference outputs.

A case NAME is the SavedModel directory NAME or the frozen graph NAME.pb. Each of its runs is a file
NAME.N.npz, with the arrays "in INPUT" and "out OUTPUT".
"""

import numpy as np
import tensorflow as tf

RANDOM = np.random.default_rng(0)


def sample_normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def save_run(stem, run, inputs, outputs):
    arrays = {f"in {name}": value for name, value in inputs.items()}
    arrays |= {f"out {name}": np.asarray(value) for name, value in outputs.items()}
    np.savez(f"{stem}.{run}.npz", **arrays)


def run_saved_model(directory, inputs):
    """Returns the outputs of the default signature, as TensorFlow Serving would run it."""
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], str(directory)).signature_def
        signature = signatures["serving_default"]
        return session.run(
            {name: tensor.name for name, tensor in signature.outputs.items()},
            {signature.inputs[name].name: value for name, value in inputs.items()},
        )


def run_graph(graph_def, inputs, outputs):
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        tf.import_graph_def(graph_def, name="")
        return session.run(
            {name: f"{name}:0" for name in outputs},
            {f"{name}:0": value for name, value in inputs.items()},
        )
