"""The server's page, in Chromium."""

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

import catamount
from support import graphs
from support.server import serve

MARKUP = "<img src=x onerror=document.title='run'>"


def wait_for_texts(browser, selector):
    """Returns the texts of the elements that match `selector`, once one is non-empty."""
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
    wait = WebDriverWait(browser, 60, poll_frequency=0.05)
    return wait.until(lambda _: any(found := browser.execute_script(script, selector)) and found)


def select_file(browser, file):
    browser.find_element(By.ID, "file").send_keys(str(file))


def test_a_dropped_image_shows_its_top_five(browser, artifact, image_path):
    expected = catamount.load(artifact).classify(image_path)
    with serve(artifact, "--cores", 2) as server:
        browser.get(server.url)
        browser.execute_script(
            """const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([new Uint8Array(arguments[0])], "photo.jpg"));
            document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));""",
            list(image_path.read_bytes()),
        )
        assert wait_for_texts(browser, "#result .label") == [p.label for p in expected]
        fractions = browser.execute_script(
            """return [...document.querySelectorAll("#result .bar")].map(
                bar => bar.offsetWidth / bar.parentNode.offsetWidth)"""
        )
        assert fractions == pytest.approx([p.probability for p in expected], abs=0.01)
        assert wait_for_texts(browser, "#models td")[:2] == ["classifier", "0-1"]
        assert len(wait_for_texts(browser, "#groups li")) == 2
        assert browser.get_log("browser") == []


def test_names_are_not_interpreted_as_html(browser, classifier, image_path, tmp_path):
    labels = [f"{MARKUP}{i}" for i in range(7)]
    artifact = tmp_path / "net.catm"
    catamount.compile(classifier, preprocess=graphs.PREPROCESS, labels=labels).save(artifact)
    name = "<b>#?%41"
    with serve(f"{name}={artifact}") as server:
        browser.get(server.url)
        assert wait_for_texts(browser, "#models td")[0] == name
        select_file(browser, image_path.rename(tmp_path / f"{MARKUP}.jpg"))
        assert set(wait_for_texts(browser, "#result .label")) < set(labels)
        assert wait_for_texts(browser, "#name") == [f"{MARKUP}.jpg"]
        assert browser.find_elements(By.CSS_SELECTOR, "b, img:not(#preview)") == []
        assert browser.title == "Catamount"


def test_token_prompt_model_selection_and_error_display(
    browser, classifier, image_path, tmp_path, monkeypatch
):
    monkeypatch.setenv("CATAMOUNT_TOKEN", "sesame")
    detector = graphs.write_detector(tmp_path / "detector.onnx")
    with serve(classifier, detector, "--preprocess", "raw") as server:
        browser.get(server.url)
        token = browser.find_element(By.ID, "token")
        WebDriverWait(browser, 60).until(lambda _: token.is_displayed())
        token.send_keys("sesame\n")
        assert wait_for_texts(browser, "#model option") == ["classifier", "detector"]
        Select(browser.find_element(By.ID, "model")).select_by_value("detector")
        select_file(browser, image_path)
        assert wait_for_texts(browser, "#result .label") == ["boxes", "heat"]
        select_file(browser, detector)
        assert "not a JPEG" in wait_for_texts(browser, "#note.error")[0]
    assert wait_for_texts(browser, "#offline") == ["The server is not responding."]
