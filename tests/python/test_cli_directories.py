"""`catamount run` on many files: its formats, invalid files, and streaming."""

import csv
import io
import json
import os
import pty
import subprocess

import numpy as np
import pytest

import catamount
from support import graphs, sample_images
from support.command import expect_cli_error, run_cli, run_cli_json, run_process
from support.server import serve


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "photos").mkdir()
    for seed in range(40):
        sample_images.write_image(tmp_path / "photos" / f"{seed:02}.png", seed, size=(8 + seed, 20))
    return tmp_path / "photos"


def run_csv(*arguments):
    return list(csv.DictReader(io.StringIO(run_cli(*arguments, "--csv"))))


def parse_jsonl(text):
    return [json.loads(line) for line in text.splitlines()]


def assert_classified(results, artifact, files):
    model = catamount.load(artifact)
    assert [result["input"] for result in results] == list(map(str, files))
    for result, file in zip(results, files, strict=True):
        found = [(p["index"], p["probability"]) for p in result["predictions"]]
        assert found == [
            (p.index, pytest.approx(p.probability, 1e-5)) for p in model.classify(file)
        ]


@pytest.mark.parametrize("placement", ["--cores=1", "--cores=3", "--cores=50", "--core-groups=1"])
def test_results_are_in_input_order_for_any_core_count(artifact, directory, monkeypatch, placement):
    monkeypatch.setenv("CATAMOUNT_LEASE_DIR", str(directory.parent / "leases"))
    results = parse_jsonl(run_cli("run", artifact, directory, "--jsonl", placement))
    assert_classified(results, artifact, sorted(directory.iterdir()))


def test_the_formats_hold_the_same_predictions(artifact, directory):
    arguments = ("run", artifact, directory, "--top", 2)
    results = run_cli_json(*arguments)
    assert parse_jsonl(run_cli(*arguments, "--jsonl")) == results
    assert [
        (row["input"], row["row"], row["rank"], int(row["index"]), row["label"], row["probability"])
        for row in run_csv(*arguments)
    ] == [
        (result["input"], "0", str(rank), p["index"], p["label"], str(p["probability"]))
        for result in results
        for rank, p in enumerate(result["predictions"], 1)
    ]
    assert "only one" in expect_cli_error(*arguments, "--csv", "--json", status=2)
    assert "--jsonl" in expect_cli_error(*arguments, "--csv", "--jsonl", status=2)


def test_csv_has_one_line_per_output_element(image_path, tmp_path):
    detector = graphs.write_detector(tmp_path / "detector.onnx")
    arguments = ("run", detector, image_path, "--preprocess", "raw", "--fit", "letterbox")
    (result,) = run_cli_json(*arguments)
    rows = run_csv(*arguments)
    assert [
        (row["output"], json.loads(row["position"]), np.float32(row["value"])) for row in rows
    ] == [
        (name, list(position), value)
        for name, output in result["outputs"].items()
        for position, value in np.ndenumerate(np.float32(output["data"]).reshape(output["shape"]))
    ]
    placement = [float(rows[0][key]) for key in ("scale_x", "scale_y", "offset_x", "offset_y")]
    assert placement == result["scale"] + result["offset"]


def test_csv_escapes_formulas(classifier, image_path, tmp_path, monkeypatch):
    cells = {
        "=1+1": "'=1+1",
        " @SUM(A1)": "' @SUM(A1)",
        "-2": "'-2",
        "\uff1d1": "'\uff1d1",
        "\t=1\r\n": r"\x09=1\x0d\x0a",
        'a,"=b"; +1': 'a,"=b";\' +1',
        "a-b 猫": "a-b 猫",
    }
    artifact = tmp_path / "odd.catm"
    catamount.compile(classifier, preprocess=graphs.PREPROCESS, labels=list(cells)).save(artifact)
    image_path.rename(tmp_path / "=A1.jpg")
    monkeypatch.chdir(tmp_path)
    rows = run_csv("run", artifact, "=A1.jpg", "--top", 7)
    assert {int(row["index"]): row["label"] for row in rows} == dict(enumerate(cells.values()))
    assert {row["input"] for row in rows} == {"'=A1.jpg"}


def corrupt_files(directory):
    """Returns the files that are now bad, and those that are still good."""
    bad = [directory / name for name in ("00.png", "17.png", "39.png")]
    bad[0].write_bytes(b"")
    bad[1].write_bytes(bad[1].read_bytes()[:80])
    bad[2].write_text("not an image")
    return bad, sorted(set(directory.iterdir()) - set(bad))


def assert_reports(result, bad, total):
    assert result.returncode == 1
    *errors, summary = result.stderr.splitlines()
    assert len(errors) == len(bad)
    assert all(str(file) in error for file, error in zip(bad, errors, strict=True))
    assert summary == f"catamount: {len(bad)} of {total} inputs failed"


def test_bad_files_are_reported_and_the_rest_are_run(artifact, directory, tmp_path):
    bad, good = corrupt_files(directory)
    np.save(tmp_path / "flat.npy", graphs.make_noise(3))
    others = [tmp_path / "missing.jpg", tmp_path / "flat.npy"]
    saved = tmp_path / "out.npz"
    result = run_process("catamount", "run", artifact, directory, *others, "--json", "-o", saved)
    assert_reports(result, bad + others, 42)
    results = json.loads(result.stdout)
    assert [r["input"] for r in results if "error" in r] == list(map(str, bad + others))
    assert_classified([r for r in results if "error" not in r], artifact, good)
    assert list(np.load(saved)) == [f"{file.name}/y" for file in good]

    result = run_process("catamount", "run", artifact, directory, "--csv", "--top", 1)
    assert_reports(result, bad, 40)
    assert [row["input"] for row in csv.DictReader(io.StringIO(result.stdout))] == list(
        map(str, good)
    )


def test_a_remote_run_continues_after_an_invalid_file(artifact, directory):
    bad, good = corrupt_files(directory)
    with serve(artifact) as server:
        result = run_process("catamount", "run", server.url, directory, "--jsonl")
    assert_reports(result, bad, 40)
    assert_classified([r for r in parse_jsonl(result.stdout) if "error" not in r], artifact, good)


def test_missing_preprocessing_is_reported_once(classifier, directory):
    assert "--preprocess" in expect_cli_error("run", classifier, directory, "--task=classify")


def test_thousands_of_files_stream_out_and_may_run_in_batches(artifact, directory, tmp_path):
    corrupt_files(directory)
    many = tmp_path / "many"
    many.mkdir()
    sources = sorted(directory.iterdir())
    for i in range(2001):
        (many / f"{i:04}.png").symlink_to(sources[i % 40])
    expected = parse_jsonl(run_process("catamount", "run", artifact, directory, "--jsonl").stdout)

    arguments = ["catamount", "run", artifact, many, "--jsonl", "--cores=2"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        first = process.stdout.readline()
        # The pipe holds far fewer results than there are, so the last file is still unread.
        (many / "2000.png").unlink()
        (many / "2000.png").symlink_to(sources[1])
        results = parse_jsonl(first + process.stdout.read())
    assert [result.get("predictions") for result in results] == [
        expected[i % 40].get("predictions") for i in (*range(2000), 1)
    ]


def test_only_a_terminal_shows_progress(artifact, directory):
    assert run_process("catamount", "run", artifact, directory).stderr == ""
    controller, terminal = pty.openpty()
    arguments = ["catamount", "run", artifact, directory, "--csv"]
    printed = subprocess.run(
        arguments, stdout=subprocess.PIPE, stderr=terminal, text=True, check=True
    )
    os.write(terminal, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(controller, 4096)
    os.close(controller)
    os.close(terminal)
    assert b"running [###############               ] 20/40" in shown
    assert shown.split(b"\r")[-2].isspace()
    assert printed.stdout == run_cli(*arguments[1:])
