"""Fixtures. The `catamount` module and CLI under test are found through PYTHONPATH and PATH."""

import os
import shutil
from pathlib import Path

import pytest

# Set before any test imports ONNX Runtime, to disable its telemetry.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
pytest.register_assert_rewrite("support")

import catamount  # noqa: E402
from support import graphs, sample_files, sample_images  # noqa: E402


@pytest.fixture(scope="session")
def test_data():
    """The directory of real test data, which contains models/ and images/."""
    directory = os.environ.get("CATAMOUNT_TEST_DATA")
    if not directory:
        pytest.skip("CATAMOUNT_TEST_DATA is not set")
    return Path(directory)


@pytest.fixture
def classifier(tmp_path):
    return graphs.write_classifier(tmp_path / "classifier.onnx")


@pytest.fixture
def artifact(tmp_path, classifier):
    """The classifier, compiled with preprocessing and labels."""
    path = tmp_path / "classifier.catm"
    catamount.compile(classifier, preprocess=graphs.PREPROCESS, labels=graphs.LABELS).save(path)
    return path


@pytest.fixture
def image_path(tmp_path):
    return sample_images.write_image(tmp_path / "photo.jpg")


@pytest.fixture
def in_sample_directory(tmp_path, monkeypatch):
    """Changes to a directory with the files that the documentation's code blocks use."""
    sample_files.write_all(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CATAMOUNT_LEASE_DIR", str(tmp_path))


@pytest.fixture(scope="session")
def browser():
    from selenium import webdriver

    driver = shutil.which("chromedriver")
    if not driver:
        pytest.skip("chromedriver is not installed")
    options = webdriver.ChromeOptions()
    # Chromium's sandbox does not start in a container. It may connect only to the local server.
    for flag in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--no-proxy-server"):
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium
