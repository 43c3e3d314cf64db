"""Writes one small network in each of TensorFlow's formats: tensorflow_programs.py DIRECTORY"""

import sys
from pathlib import Path

import tensorflow as tf
from tensorflow.python.framework import convert_to_constants
from tensorflow_cases import run_graph, run_saved_model, sample_normal, save_run

v1 = tf.compat.v1
IMAGE_SPEC = tf.TensorSpec((None, None, None, 3))


def build_network(x, weights, training):
    with tf.control_dependencies([tf.debugging.assert_less(x, 1e6)]):
        y = tf.nn.silu(tf.nn.conv2d(x, weights, 2, "SAME"))
    nested = lambda: tf.cond(training, lambda: tf.math.lgamma(y), lambda: y)  # noqa: E731
    y = tf.cond(training, lambda: tf.nn.dropout(y, 0.5), nested)
    gain = tf.cond(training, lambda: tf.constant(2.0), lambda: tf.constant(3.0))
    return tf.reduce_mean(y, (1, 2)) * gain


def save_saved_model_run(directory):
    inputs = {"image": sample_normal(2, 7, 8, 3)}
    save_run(directory, 0, inputs, run_saved_model(directory, inputs))


def write_frozen(stem, graph_def, input_name, output_name):
    Path(f"{stem}.pb").write_bytes(graph_def.SerializeToString())
    inputs = {input_name: sample_normal(2, 7, 8, 3)}
    save_run(stem, 0, inputs, run_graph(graph_def, inputs, [output_name]))


def write_session(stem, use_resource):
    """Includes the training graph, and a second saver whose keys are not in the checkpoint."""
    with v1.Session(graph=tf.Graph()) as session:
        x = v1.placeholder(tf.float32, IMAGE_SPEC.shape, "x")
        weights = v1.Variable(sample_normal(3, 3, 3, 4), name="weights", use_resource=use_resource)
        y = tf.identity(build_network(x, weights, v1.placeholder_with_default(False, ())), "y")
        session.run(weights.initializer)
        frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
        v1.train.AdamOptimizer().minimize(tf.nn.l2_loss(y - v1.placeholder(tf.float32)))
        v1.train.Saver({"elsewhere": weights})
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(stem), {"image": x}, {"y": y})
    save_saved_model_run(stem)
    write_frozen(f"{stem}_frozen", frozen, "x", "y")


class Module(tf.Module):
    def __init__(self):
        # Enough keys to fill several blocks of the index.
        self.unused = {f"{i}{'x' * 3000}": tf.Variable(0.0) for i in range(120)}
        self.filter = tf.Variable(sample_normal(3, 3, 3, 4).astype("float16"))
        self.table = tf.Variable(sample_normal(5, 4).astype("float64"))
        self.training = tf.Variable(False)

    @tf.function(input_signature=[IMAGE_SPEC])
    def __call__(self, image):
        y = tf.function(build_network)(image, tf.cast(self.filter, tf.float32), self.training)
        top_k = tf.math.top_k(y, 2)
        rows = tf.cast(tf.gather(self.table, top_k.indices), tf.float32)
        return {"scores": top_k.values, "classes": top_k.indices, "rows": rows}


def write_module(stem):
    module = Module()
    other = tf.function(tf.math.lgamma).get_concrete_function(IMAGE_SPEC)
    tf.saved_model.save(module, stem, {"other": other, "serving_default": module.__call__})
    save_saved_model_run(stem)


def write_frozen_functions(stem):
    weights = tf.Variable(sample_normal(3, 3, 3, 4))
    training = tf.Variable(False)
    function = tf.function(lambda x: build_network(x, weights, training))
    for lowered in (False, True):
        frozen = convert_to_constants.convert_variables_to_constants_v2(
            function.get_concrete_function(IMAGE_SPEC), lower_control_flow=lowered
        )
        graph_def = frozen.graph.as_graph_def()
        write_frozen(f"{stem}_{lowered}", graph_def, "x", frozen.outputs[0].op.name)


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    write_module(directory / "module")
    write_frozen_functions(directory / "frozen_lowered")
    v1.disable_control_flow_v2()
    write_session(directory / "reference_variables", use_resource=False)
    write_session(directory / "resource_variables", use_resource=True)
