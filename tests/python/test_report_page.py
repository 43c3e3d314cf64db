"""The page of `catamount inspect --html`, in Chromium."""

import numpy as np
import onnx
import pytest
from selenium.webdriver.common.by import By

import catamount
from support import graphs, quantized
from support.command import expect_cli_error, run_cli

ROWS = """
const width = (row, bar) => row.querySelector(bar)?.getBoundingClientRect().width ?? 0;
const dots = document.querySelectorAll("#graph circle");
return [...document.querySelectorAll(".row")].map((row, i) => ({
    name: row.querySelector(".name").textContent, kind: row.querySelector(".kind").textContent,
    precision: row.querySelector(".precision").textContent,
    memory: row.querySelector(".memory").textContent,
    colour: getComputedStyle(dots[i]).stroke, lane: dots[i].cx.baseVal.value,
    time: width(row, ".time"), roofline: width(row, ".roofline"), error: width(row, ".error"),
}))"""


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens the page for a model, and returns its rows."""

    def open_page(*arguments):
        page = tmp_path / "report.html"
        assert run_cli("inspect", *arguments, "--html", page).startswith(f"wrote {page}")
        browser.get_log("browser")
        browser.get(page.as_uri())
        assert browser.get_log("browser") == []
        assert browser.execute_script("return performance.getEntriesByType('resource')") == []
        return browser.execute_script(ROWS)

    return open_page


def get_text(browser, selector):
    return browser.find_element(By.CSS_SELECTOR, selector).text


def test_the_graph_has_its_edges_devices_and_memory(browser, open_report, tmp_path):
    source = """g (float[n, 4, 5, 5] x) => (float[] y, int64[] found)
        { a = Relu(x) b = Softmax(a) c = Concat<axis = 1>(b, b) d = Concat<axis = 1>(a, c)
          y = Mul(d, k) found = NonZero(y) }"""
    path = graphs.write_model(tmp_path / "model.onnx", source, k=graphs.make_noise(5))
    rows = open_report(path, "--shape", "x=Nx4x5x5")
    assert [row["name"] for row in rows] == ["x", "a", "b", "c", "d", "y", "found", "y", "found"]
    assert [row["memory"] for row in rows[:6]] == [
        *("400 B", "800 B", "800 B", "1.6 kB", "2.4 kB", "2.4 kB")
    ]
    assert get_text(browser, "#activations .figure") == "2.4 kB"
    assert len(browser.find_elements(By.CSS_SELECTOR, "#graph path")) == 9
    _, a, b, c, d, y, found, *_ = rows
    assert a["lane"] == d["lane"] != b["lane"] == c["lane"]
    assert a["colour"] == y["colour"] != found["colour"]
    assert get_text(browser, "#legend").split("\n") == ["CPU, f32", "reference"]

    browser.find_element(By.ID, "layer-4").click()
    browser.execute_async_script("requestAnimationFrame(arguments[0])")
    assert "reads\na, c\n" in get_text(browser, "#detail")


def test_a_quantized_model_shows_times_rooflines_and_errors(browser, open_report, tmp_path):
    model = catamount.compile(
        quantized.make_network(tmp_path / "in.onnx"),
        precision="int8",
        calibration=quantized.make_calibration(),
        tolerance=0.5,
    )
    model.save(tmp_path / "model.catm")
    rows = [row for row in open_report(tmp_path / "model.catm") if row["precision"]]
    layers = [layer for layer in model.describe().segments[0].layers if layer.precision]
    assert [(row["name"], row["precision"]) for row in rows] == [
        (layer.name, layer.precision) for layer in layers
    ]
    colours = {(row["precision"], row["colour"]) for row in rows}
    assert len(colours) == len(dict(colours)) == len({colour for _, colour in colours})
    assert all(row["time"] > 0 and row["time"] >= row["roofline"] for row in rows)
    assert "against a roofline of" in get_text(browser, "#time")
    widths, errors = np.array(
        [(row["error"], layer.error or 0) for row, layer in zip(rows, layers, strict=True)]
    ).T
    np.testing.assert_allclose(widths / widths.max(), errors / errors.max(), atol=0.01)
    shown = float(get_text(browser, "#error .figure").removesuffix("%"))
    assert shown == pytest.approx(100 * model.describe().quantization.error, rel=0.06)


def test_names_are_not_interpreted_as_html(browser, open_report, classifier, tmp_path):
    markup = "</script><!--<script><img src=x onerror=document.title='run'>\"&amp;{{data}}猫"
    model = onnx.load(classifier)
    for node in model.graph.node:
        node.name = markup
    model.graph.input[0].name = model.graph.node[0].input[0] = f"<b>{markup}"
    path = tmp_path / "<b>net.onnx"
    onnx.save(model, path)
    rows = open_report(path)
    assert {row["name"] for row in rows[:-1]} == {markup, f"<b>{markup}"}
    browser.find_element(By.ID, "layer-2").click()
    browser.execute_async_script("requestAnimationFrame(arguments[0])")
    assert get_text(browser, "#detail strong") == markup
    assert browser.title == "<b>net"
    assert browser.find_elements(By.CSS_SELECTOR, "b, img") == []


def test_a_model_that_cannot_run_here_is_drawn_without_times(browser, open_report, tmp_path):
    source = "g (float[1, 4] x) => (float[1, 4] y) { y = Shrink(x) }"
    path = graphs.write_model(tmp_path / "model.onnx", source)
    catamount.compile(path, fallback="onnxruntime").save(tmp_path / "model.catm")
    assert [row["kind"] for row in open_report(tmp_path / "model.catm")] == [
        "input",
        "custom",
        "output",
    ]
    assert "Not run\nit needs custom operators" in get_text(browser, "#time")


def test_html_prints_to_stdout_and_never_overwrites_the_model(artifact):
    for arguments in (("--html", artifact), (artifact, "--html", "--shape", "x=2x3x16x16")):
        assert run_cli("inspect", *arguments).startswith("<!doctype html>")
    assert "overwrite" in expect_cli_error("inspect", artifact, "--html", artifact, status=2)
    assert "only one" in expect_cli_error("inspect", artifact, "--html", "--json", status=2)
