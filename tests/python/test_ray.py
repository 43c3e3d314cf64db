"""Ray Data and Ray Serve on two nodes, of which one is killed."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

import catamount
from support import graphs, manual, sample_images
from support.cluster import WORKER_CPUS, start_cluster

pytestmark = pytest.mark.ray

TIMEOUT_SECONDS = 240


@pytest.fixture(scope="module")
def cluster():
    with start_cluster() as started:
        yield started


@pytest.fixture
def expected(tmp_path, artifact):
    """The top two classes of each image in the directory `photos`, by path."""
    (tmp_path / "photos/more").mkdir(parents=True)
    (tmp_path / "photos/_raw").mkdir()
    names = ("{}.jpg", "more/{}.JPEG", "_DSC {}#1.PNG", "{}.webp", "_raw/{}.bmp", "{}.jfif")
    paths = [
        sample_images.write_image(tmp_path / "photos" / names[i % 6].format(i), i)
        for i in range(48)
    ]
    model = catamount.load(artifact, cores=1)
    return {str(path): model.classify(path, 2) for path in paths}


def assert_one_row_per_image(rows, expected):
    assert sorted(row["path"] for row in rows) == sorted(expected)
    for row in rows:
        predictions = expected[row["path"]]
        assert list(row["indices"]) == [prediction.index for prediction in predictions]
        assert list(row["labels"]) == [prediction.label for prediction in predictions]
        assert list(row["probabilities"]) == pytest.approx(
            [prediction.probability for prediction in predictions], 1e-4
        )


def test_a_directory_is_classified_and_invalid_files_are_reported(
    cluster, artifact, expected, tmp_path, caplog
):
    import catamount.ray

    directory = tmp_path / "photos"
    (directory / "notes.txt").write_text("not an image")
    invalid = {str(directory / "cut.jpg"): [], str(directory / "empty.png"): []}
    (directory / "cut.jpg").write_bytes((directory / "0.jpg").read_bytes()[:200])
    (directory / "empty.png").touch()
    (directory / "more/._1.JPEG").write_text("resource fork")
    (directory / "no extension").write_bytes((directory / "0.jpg").read_bytes())
    expected[str(directory / "no extension")] = expected[str(directory / "0.jpg")]

    rows = catamount.ray.classify(artifact, directory, top=2, actors=1).take_all()
    assert_one_row_per_image(rows, expected | invalid)
    assert {row["path"] for row in rows if row["error"]} == set(invalid)
    assert "skipped 2 of 53 files" in caplog.text


def test_each_image_has_one_row_after_a_node_failure(cluster, artifact, expected, tmp_path):
    import ray

    from catamount.ray import Predictor

    # Ray's own reader omits these.
    expected = {
        path: predictions for path, predictions in expected.items() if "/photos/_" not in path
    }
    killed_node_id, midpoint_file = cluster.worker.node_id, tmp_path / "midway"

    def wait_until_midpoint():
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not midpoint_file.exists():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    class HangingPredictor(Predictor):
        """On the node that will be killed, it finishes one batch and hangs in the second."""

        batch_count = 0

        def __call__(self, batch):
            assert self.model.cores == WORKER_CPUS
            self.batch_count += 1
            if ray.get_runtime_context().get_node_id() != killed_node_id:
                wait_until_midpoint()
            elif self.batch_count == 2:
                midpoint_file.touch()
                time.sleep(TIMEOUT_SECONDS)
            return super().__call__(batch)

    results = ray.data.read_binary_files(
        str(tmp_path / "photos"), include_paths=True, override_num_blocks=12
    ).map_batches(
        HangingPredictor,
        fn_constructor_args=(artifact, 2),
        batch_format="pyarrow",
        batch_size=4,
        num_cpus=WORKER_CPUS,
        compute=ray.data.ActorPoolStrategy(size=2),
    )
    with ThreadPoolExecutor(1) as pool:
        rows = pool.submit(results.take_all)
        wait_until_midpoint()
        cluster.kill_worker()
        cluster.replace_worker()
        assert_one_row_per_image(rows.result(TIMEOUT_SECONDS), expected)


def start_serve():
    """Starts Ray Serve, and returns its HTTP port."""
    from ray import serve

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    serve.start(proxy_location="HeadOnly", http_options={"host": "127.0.0.1", "port": port})
    return port


def test_documented_code_runs(cluster, in_sample_directory, tmp_path):
    from ray import serve

    script = "".join(manual.read_code_blocks("docs/ray.md", "python ray")).replace(
        "/data/", f"{tmp_path}/"
    )
    namespace = {}
    start_serve()
    try:
        exec(script, namespace)
    finally:
        serve.shutdown()
    assert list((tmp_path / "results").glob("*.parquet"))
    assert len(namespace["rows"]) == len(graphs.LABELS)
    assert len(namespace["predictions"]) == 3


def test_a_deployment_keeps_serving_after_a_node_failure(cluster, artifact, expected, image_path):
    """This test must run last, as it leaves the cluster with one node."""
    from ray import serve

    import catamount.ray

    def post(body, query="?top=2"):
        with closing(HTTPConnection("127.0.0.1", port, TIMEOUT_SECONDS)) as connection:
            connection.request("POST", f"/{query}", body)
            response = connection.getresponse()
            return response.status, response.read()

    def classify_with_retries(path):
        """Serve fails a request whose replica dies, so the client retries."""
        for _ in range(20):
            status, body = post(Path(path).read_bytes())
            if status == 200:
                return [
                    catamount.Prediction(**prediction)
                    for prediction in json.loads(body)["predictions"]
                ]
            assert status >= 500, body
            time.sleep(0.5)
        pytest.fail(f"{path} failed in 20 attempts")

    port = start_serve()
    try:
        # Each node has enough CPUs for one replica.
        options = {"num_replicas": 2, "graceful_shutdown_timeout_s": 1}
        handle = serve.run(catamount.ray.application(artifact, cpus=WORKER_CPUS, **options))
        assert handle.cores.remote().result() == WORKER_CPUS
        assert handle.classify.remote(image_path.read_bytes(), 1).result()[0].label in graphs.LABELS
        for body, query in (
            (b"not an image", ""),
            *((image_path.read_bytes(), f"?top={n}") for n in "0x"),
        ):
            status, result = post(body, query)
            assert (status, json.loads(result)["success"]) == (400, False)
        assert post(bytes(32 << 20) + b".")[0] == 413

        paths = list(expected)
        with ThreadPoolExecutor(4) as pool:
            results = [pool.submit(classify_with_retries, path) for path in paths[:24]]
            results[12].result()
            cluster.kill_worker()
            results += [pool.submit(classify_with_retries, path) for path in paths[24:]]
        for path, result in zip(paths, results, strict=True):
            assert [prediction.label for prediction in result.result()] == [
                prediction.label for prediction in expected[path]
            ]
            assert result.result()[0].probability == pytest.approx(expected[path][0].probability)
    finally:
        serve.shutdown()
