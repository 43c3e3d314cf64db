"""`catamount serve`, through curl and the CLI's own clients."""

import json
import re
import shutil
import signal
import socket
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import catamount
from benchmarks import caffe_files
from support import graphs, sample_images
from support.command import check_output, expect_cli_error, run_cli, run_cli_json
from support.server import serve


def run_curl(*arguments):
    return json.loads(check_output("curl", "--silent", "--show-error", *arguments))


def get_expected_predictions(artifact, image):
    return [
        {"index": p.index, "label": p.label, "probability": pytest.approx(p.probability)}
        for p in catamount.load(artifact).classify(image)
    ]


def test_curl_sends_a_multipart_or_plain_body(artifact, image_path, tmp_path):
    other = sample_images.write_image(tmp_path / "other.webp", seed=1)
    with serve(artifact) as server:
        url = f"{server.url}/predict"
        response = run_curl("-F", f"image=@{image_path}", url)
        assert run_curl("--data-binary", f"@{image_path}", url) == response
        both = run_curl("-F", f"image=@{image_path}", "-F", f"image=@{other}", url)
        assert "not a JPEG" in run_curl("-F", f"image={image_path}", url)["error"]
    assert list(response) == ["success", "predictions", "response"]
    assert response["predictions"] == get_expected_predictions(artifact, image_path)
    assert re.fullmatch(
        r'-{10} Prediction 1/1 for raw_input -{10}\n(0\.\d{4} "[a-z]{3}"\n){5}',
        response["response"],
    )
    assert both["predictions"] == [
        get_expected_predictions(artifact, file) for file in (image_path, other)
    ]


def test_an_ml_suite_command_line_gives_its_text_format(tmp_path):
    net = caffe_files.format_input_layer("data", (1, 3, 8, 8))
    net += caffe_files.format_layer(
        "Pooling", "max", "data", params="pooling_param { global_pooling: true }"
    )
    net += caffe_files.format_layer(
        "InnerProduct", "fc", "max", params="inner_product_param { num_output: 7 }"
    )
    matrix, bias = graphs.make_noise(7, 3) / 100, graphs.make_noise(7, seed=1)
    prototxt = caffe_files.write_network(tmp_path / "deploy.prototxt", net, {"fc": [matrix, bias]})
    (tmp_path / "synsets").write_text("".join(f"n0{i} kind {i}, sort\n" for i in range(7)))
    Image.new("RGB", (30, 20), (200, 100, 50)).save(tmp_path / "flat.png")
    with serve(
        *("--prototxt", prototxt, "--caffemodel", prototxt.with_suffix(".caffemodel")),
        *("--synset_words", tmp_path / "synsets", "--preprocess", "ml-suite"),
    ) as server:
        response = run_curl("-F", f"image=@{tmp_path / 'flat.png'}", f"{server.url}/predict")
    fractions = np.exp(matrix @ [50 - 104, 100 - 117, 200 - 123] + bias)
    fractions /= fractions.sum()
    lines = [f'{fractions[i]:.4f} "n0{i} kind {i}, sort"\n' for i in np.argsort(-fractions)[:5]]
    title = "---------- Prediction 1/1 for raw_input ----------\n"
    assert response["response"] == title + "".join(lines)


def test_a_gpu_model_has_its_kernels_built_before_it_is_ready(
    classifier, artifact, image_path, tmp_path, monkeypatch
):
    compiled, cache = tmp_path / "gpu.catm", tmp_path / "kernels"
    monkeypatch.setenv("OCL_ICD_VENDORS", "pocl.icd")
    monkeypatch.setenv("POCL_CACHE_DIR", str(cache))
    options = ("--target", "opencl", "--task", "classify", *graphs.PREPROCESS_FLAGS)
    run_cli("compile", classifier, *options, "-o", compiled)
    shutil.rmtree(cache, ignore_errors=True)
    with serve(compiled, "--cores", 2, "--max-batch", 1) as server:
        built = set(cache.rglob("*.so"))
        assert built
        assert server.json("/status")["models"][0]["target"].startswith("opencl")
        response = server.json("/predict", image_path.read_bytes())["predictions"]
        assert set(cache.rglob("*.so")) == built
    expected = {p.index: p.probability for p in catamount.load(artifact).classify(image_path)}
    assert {p["index"]: p["probability"] for p in response} == pytest.approx(expected, rel=1e-4)


def test_exif_rotation_cmyk_and_large_uploads(artifact, tmp_path):
    upright = Image.open(sample_images.write_image(tmp_path / "upright.png"))
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "sideways.JPEG", "PNG", exif=exif)
    upright.convert("CMYK").save(tmp_path / "inks.jpg", progressive=True)
    # Above 1 MB, curl sends Expect: 100-continue.
    noise = np.random.default_rng(0).integers(0, 256, (700, 700, 4), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "large.png")
    same_as = {"sideways.JPEG": "upright.png", "inks.jpg": "inks.jpg", "large.png": "large.png"}
    with serve(artifact) as server:
        for sent, equivalent in same_as.items():
            response = run_curl("-F", f"image=@{tmp_path / sent}", f"{server.url}/predict")
            assert response["predictions"] == get_expected_predictions(
                artifact, tmp_path / equivalent
            )


@pytest.mark.parametrize("kind", ["jpg", "png", "webp"])
def test_max_pixels_applies_to_every_format(artifact, tmp_path, kind):
    image = sample_images.write_image(tmp_path / f"image.{kind}", size=(64, 32))
    with serve(artifact, "--max-pixels", 2047) as server:
        assert "64x32 pixels" in expect_cli_error("run", server.url, image)


def test_run_prints_the_same_with_a_url(classifier, tmp_path, image_path):
    detector = graphs.write_detector(tmp_path / "detector.onnx")
    flags = ("--preprocess", "raw", "--fit", "letterbox")
    inputs = (image_path, sample_images.write_image(tmp_path / "other.png", seed=1), "--top", 3)
    with serve(classifier, f"boxes={detector}", *flags) as server:
        for model, url in [
            (classifier, server.url),
            (classifier, f"{server.url}/predict?timeout=9"),
            (detector, f"{server.url}/models/boxes/predict"),
        ]:
            assert run_cli("run", url, *inputs) == run_cli("run", model, *inputs, *flags)
            assert run_cli_json("run", url, *inputs) == run_cli_json("run", model, *inputs, *flags)
        assert "no model 'cat'" in expect_cli_error(
            "run", f"{server.url}/models/cat/predict", image_path
        )


def test_bench_counts_successes_and_failures(artifact, image_path, tmp_path):
    broken = tmp_path / "broken.jpg"
    broken.write_bytes(b"text")
    with serve(artifact) as server:
        bench = ("bench", server.url, "--seconds", 0.2, "--image", image_path)
        report = run_cli_json(*bench, "--concurrency", 4, "--raw")
        assert report["failed"] == {}
        # One request before the timed ones checks the address.
        assert server.json("/status")["models"][0]["runs"] == report["succeeded"] + 1
        assert 0 < report["latency_ms"]["p50"] <= report["latency_ms"]["p99"]

        paced = run_cli_json(*bench, "--image", broken, "--rate", 100)
        assert 0 < paced["succeeded"] <= 10
        assert paced["succeeded"] - paced["failed"]["400"] in (0, 1)
        assert "not a JPEG" in run_cli(*bench, "--image", broken)


def test_connection_and_bind_errors_are_reported(image_path):
    with socket.create_server(("127.0.0.1", 0)) as listening, socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening.getsockname()[1]}"
        assert url in expect_cli_error("run", url, image_path)
        assert url in expect_cli_error("bench", url, "--image", image_path)
        assert "already in use" in expect_cli_error(
            "serve", "m.catm", "--port", listening.getsockname()[1]
        )


def test_a_token_file_may_have_a_bom_and_crlf(artifact, image_path, tmp_path, monkeypatch):
    token = tmp_path / "token"
    token.write_bytes(b"\xef\xbb\xbfsesame\r\n")
    with serve(artifact, "--token-file", token, "--log-requests") as server:
        assert "401" in expect_cli_error("run", server.url, image_path)
        monkeypatch.setenv("CATAMOUNT_TOKEN", "sesame")
        assert "probability=" in run_cli("run", server.url, image_path)
        log = server.log()
    assert [json.loads(line.split(" ", 1)[1])["status"] for line in log.splitlines()] == [401, 200]
    assert "sesame" not in log
    # An empty token must not disable authentication.
    monkeypatch.setenv("CATAMOUNT_TOKEN", "")
    assert "CATAMOUNT_TOKEN" in expect_cli_error("serve", artifact, "--port", 0)


def test_groups_and_replicas(artifact):
    models = [f"{name}={artifact}" for name in "abc"]
    placement_flags = ("--group", "a=1,2", "--replicas", "b=1")
    with serve(*models, "--cores", 7, "--threads", 2, *placement_flags) as server:
        status = server.json("/status")
    assert [model["groups"] for model in status["models"]] == [[1, 2], [0], [0, 1, 2]]
    assert [(group["cores"], group["cpus"]) for group in status["groups"]] == [(2, [])] * 3


def test_core_groups_are_pinned(artifact, tmp_path, monkeypatch):
    monkeypatch.setenv("CATAMOUNT_LEASE_DIR", str(tmp_path))
    with serve(artifact, "--core-groups", "1") as server:
        [group] = server.json("/status")["groups"]
        assert len(group["cpus"]) == run_cli_json("cores")["pins"]


def test_sigterm_lets_an_upload_finish(artifact, image_path):
    body = image_path.read_bytes()
    with serve(artifact) as server, server.connect() as connection:
        connection.request("POST", "/predict", None, {"Content-Length": len(body)})
        server.json("/v2/health/ready")
        server.process.send_signal(signal.SIGTERM)
        time.sleep(0.3)
        connection.send(body)
        assert connection.getresponse().status == 200
        assert server.process.wait(60) == 0


def test_an_idle_server_has_no_wakeups(artifact, image_path, tmp_path):
    def get_thread_activity(process):
        threads = sorted(Path(f"/proc/{process.pid}/task").iterdir())
        statuses = "".join((thread / "status").read_text() for thread in threads)
        return re.findall(r"ctxt_switches:\s*(\d+)|State:\s*(\w)", statuses)

    with serve(artifact, "--repository", tmp_path) as server, server.connect() as kept:
        kept.request("POST", "/predict", image_path.read_bytes())
        kept.getresponse().read()
        time.sleep(0.5)
        before = get_thread_activity(server.process)
        time.sleep(1.1)
        assert get_thread_activity(server.process) == before
        assert ("", "R") not in before


def test_only_serving_loads_the_network_libraries():
    loaded = check_output("env", "LD_TRACE_LOADED_OBJECTS=1", "catamount")
    loaded += check_output("ldd", catamount._core.__file__)
    assert "libjpeg" in loaded
    assert not re.search("libcurl|libmicrohttpd", loaded)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("serve", "MODEL"),
        ("serve m.catm --port 70000", "--port"),
        ("serve m.catm --timeout nan", "--timeout"),
        ("serve m.catm --queue 0", "--queue"),
        ("serve m.catm --group m=one", "--group"),
        ("serve m.catm --replicas 1,2", "--replicas"),
        ("serve m.catm --cores 1 --threads 2", "--threads"),
        ("serve --prototxt m --synset_words a --labels b", "--labels"),
        ("run http://127.0.0.1:0 x.jpg -o y.npz", "-o"),
        ("run http://127.0.0.1:0 x.jpg --precision half", "--precision"),
        ("bench http://127.0.0.1:0", "--image"),
        ("bench http://127.0.0.1:0 --image x.jpg --profile", "--profile"),
        ("bench m.catm --rate 5", "URL"),
    ],
)
def test_usage_errors_exit_with_status_2(arguments, message):
    assert message in expect_cli_error(*arguments.split(), status=2)


def test_invalid_model_names_and_placements_are_rejected(artifact):
    start = ("serve", artifact, "--port", 0)
    assert "NAME=MODEL" in expect_cli_error(*start, artifact, status=2)
    assert "'cat'" in expect_cli_error(*start, "--replicas", "cat=1", status=2)
    assert "invalid model name" in expect_cli_error(*start, f"a/b={artifact}")
    assert "no group 9999" in expect_cli_error(*start, "--group", 9999)
    assert "not a directory" in expect_cli_error(*start, "--repository", artifact)
