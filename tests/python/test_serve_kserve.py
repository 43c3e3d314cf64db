"""The KServe protocol, through Triton's client, and the OpenAPI and Prometheus outputs."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import jsonschema
import numpy as np
import openapi_spec_validator
import pytest
import tritonclient.http as triton
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import catamount
from support import graphs
from support.server import serve


def connect(server):
    return closing(triton.InferenceServerClient(server.address))


def infer(client, model, arrays, binary=True, **options):
    inputs = [
        triton.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x, binary)
        for name, x in arrays.items()
    ]
    return client.infer(model, inputs, **options)


def test_health_and_metadata(tmp_path):
    fixed = graphs.write_classifier(tmp_path / "two rows.onnx", shape="2, 3, 16, 16")
    with serve(fixed) as server, connect(server) as client:
        assert client.is_server_live()
        assert client.is_server_ready()
        assert client.is_model_ready("two rows", "1")
        assert not client.is_model_ready("other")
        assert client.get_server_metadata()["version"] == catamount.__version__
        metadata = client.get_model_metadata("two rows")
    assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, 3, 16, 16]}]
    assert metadata["outputs"] == [{"name": "y", "datatype": "FP32", "shape": [-1, 7]}]


def test_every_type_in_binary_and_in_json(tmp_path):
    types = {"float": "f4", "int64": "i8", "int32": "i4", "int8": "i1", "uint8": "u1", "bool": "?"}
    types |= {"float16": "f2", "double": "f8", "int16": "i2", "uint16": "u2"}
    models = [graphs.write_identity(tmp_path / f"{element}.onnx", element) for element in types]
    with serve(*models) as server, connect(server) as client:
        for element, dtype in types.items():
            x = np.random.default_rng(0).bytes(24 * np.dtype(dtype).itemsize)
            x = np.frombuffer(x, dtype).reshape(2, 3, 4)
            if dtype[0] in "f?":
                x = np.maximum(graphs.make_noise(2, 3, 4), 0).astype(dtype)
            # Triton's client cannot encode FP16 as JSON.
            for binary in (True,) if dtype == "f2" else (True, False):
                outputs = [triton.InferRequestedOutput("y", binary_data=binary)]
                y = infer(client, element, {"x": x}, binary, outputs=outputs).as_numpy("y")
                np.testing.assert_array_equal(y, x, strict=True)


@pytest.mark.parametrize("datatype", ["FP16", "FP32", "FP64"])
def test_a_float16_model_takes_json_of_any_float_type(tmp_path, datatype):
    values = [0.1, -65504, 6e-8]
    request = {"inputs": [{"name": "x", "datatype": datatype, "shape": [3], "data": values}]}
    with serve(graphs.write_identity(tmp_path / "m.onnx", "float16", "[3]")) as server:
        assert server.json("/v2/models/m")["inputs"][0]["datatype"] == "FP16"
        [output] = server.json("/v2/models/m/infer", json.dumps(request))["outputs"]
    assert output["datatype"] == "FP16"
    np.testing.assert_array_equal(np.float32(output["data"]), np.float16(values))


def test_an_empty_tensor_and_a_scalar(tmp_path):
    rows = graphs.write_identity(tmp_path / "rows.onnx", shape="[n, 3]")
    scalar = graphs.write_identity(tmp_path / "scalar.onnx", shape="")
    with serve(rows, scalar) as server, connect(server) as client:
        for binary in (True, False):
            result = infer(client, "rows", {"x": np.zeros((0, 3), np.float32)}, binary)
            assert result.get_output("y")["shape"] == [0, 3]
            assert infer(client, "scalar", {"x": np.float32([2])}, binary).as_numpy("y") == 2


def test_only_evidence_or_the_task_option_makes_a_classifier(tmp_path, classifier, image_path):
    catamount.compile(classifier, preprocess=graphs.PREPROCESS).save(tmp_path / "m.catm")
    for options, task, key in [
        ((), "raw", "outputs"),
        (("--task", "classify"), "classify", "predictions"),
    ]:
        with serve(tmp_path / "m.catm", "--repository", tmp_path, *options) as server:
            assert ("--task classify" in server.log()) == (task == "raw")
            assert key in server.json("/predict", image_path.read_bytes())
            server.json("/v2/repository/models/m/load", "")
            assert key in server.json("/predict", image_path.read_bytes())
            assert server.json("/status")["models"][0]["task"] == task


def test_multiple_inputs_and_invalid_requests(tmp_path):
    a, b = graphs.make_noise(5, 3), graphs.make_noise(5, 3, seed=1)
    with (
        serve(graphs.write_subtraction(tmp_path / "minus.onnx")) as server,
        connect(server) as client,
    ):
        result = infer(client, "minus", {"b": b, "a": a}, request_id="q")
        np.testing.assert_array_equal(result.as_numpy("y"), a - b)
        assert result.get_response()["id"] == "q"
        for arrays, message in [({"a": a}, "'b' is missing"), ({"a": a, "b": b[:2]}, "input 'b'")]:
            with pytest.raises(InferenceServerException, match=rf"\[400\].*{message}"):
                infer(client, "minus", arrays)
        with pytest.raises(InferenceServerException, match="--repository"):
            client.load_model("minus")


def test_replacing_a_model_drops_no_request(tmp_path):
    directory = tmp_path / "repository"
    directory.mkdir()
    x = graphs.make_noise(*graphs.SHAPE)
    files, expected = [tmp_path / "small.catm", tmp_path / "large.catm"], []
    for file, width in zip(files, (4, 8), strict=True):
        model = catamount.compile(
            graphs.write_classifier(tmp_path / "net.onnx", width=width), cores=1
        )
        model.save(file)
        expected.append(model.run(x)[0].tolist())
    shutil.copy(files[0], directory / "net.catm")

    def send_until_done(server, done):
        with connect(server) as client:
            while not done:
                assert infer(client, "net", {"x": x}).as_numpy("y").tolist() in expected

    with (
        serve(directory / "net.catm", "--repository", directory) as server,
        connect(server) as client,
        ThreadPoolExecutor() as pool,
    ):
        done = []
        clients = [pool.submit(send_until_done, server, done) for _ in range(3)]
        try:
            for version in (1, 0) * 10:
                shutil.copy(files[version], directory / "net.catm")  # In place, as cp does it.
                client.load_model("net")
                assert infer(client, "net", {"x": x}).as_numpy("y").tolist() == expected[version]
        finally:
            done.append(True)
        for future in clients:
            future.result()
        client.unload_model("net")
        assert [entry["state"] for entry in client.get_model_repository_index()] == ["UNAVAILABLE"]


def test_responses_match_the_openapi_schemas(artifact, image_path, tmp_path):
    detector = tmp_path / "detector.catm"
    catamount.compile(graphs.write_detector(tmp_path / "d.onnx"), preprocess="raw").save(detector)
    with serve(artifact, detector) as server:
        document = server.json("/openapi.json")
        openapi_spec_validator.validate(document)
        assert document["info"]["version"] == catamount.__version__
        for schema, response in [
            ("PredictResponse", server.json("/predict", image_path.read_bytes())),
            ("PredictResponse", server.json("/models/detector/predict", image_path.read_bytes())),
            ("ModelMetadata", server.json("/v2/models/detector")),
            ("Status", server.json("/status")),
        ]:
            jsonschema.validate(response, document | {"$ref": f"#/components/schemas/{schema}"})


def test_prometheus_reads_the_metrics(artifact, image_path):
    name = 'a"b\\c'
    with serve(f"{name}={artifact}") as server:
        for _ in range(3):
            server.json("/predict", image_path.read_bytes())
        families = text_string_to_metric_families(server.call("/metrics")[1])
    values = {s.name: s.value for f in families for s in f.samples if s.labels.get("model") == name}
    assert values["catamount_requests_total"] == 3
    assert values["catamount_request_duration_seconds_count"] == 3
    assert values["catamount_model_runs_total"] == 3
    assert values["catamount_model_waiting"] == 0
