"""The review page and the evaluation page, in a real browser."""

import io
import shutil
import time
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import surggraph as sg
from surggraph.data.forecast import Alert, Motion, Probabilities
from surggraph.viz import write_review, write_run_report

MARKUP = "<img src=x onerror=alert(1)></script>"
GRAPH = sg.load_graph(
    {
        "concepts": {"phase": ["open", "repair", "close"], "instrument": ["idle_tool", "clipper", "hook"]},
        "kinds": {"phase": {"exclusive": True, "order": ["open", "repair", "close"]}},
        "workflow": {name: {"duration": "1-2 min"} for name in ("open", "repair", "close")},
        "rules": {"no_clips": {"when": "clipper"}},
    }
)
COLORS = {"hit": (156, 203, 234), "miss": (213, 94, 0), "false alarm": (91, 42, 134), "blank": (255, 255, 255)}


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def tab(browser):
    """One tab for all tests, with the list of its script errors, dialogs and network requests."""
    page, problems = browser.new_page(viewport={"width": 1200, "height": 800}, has_touch=True), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda r: r.url.startswith(("file:", "data:", "blob:")) or problems.append(r.url))
    return page, problems


@pytest.fixture
def open_page(tab):
    page, problems = tab

    def open_page(path, fragment=""):
        page.goto("about:blank")
        page.goto(f"{path.as_uri()}#{fragment}")
        page.wait_for_selector("body[data-ready]")
        return page

    problems.clear()
    yield open_page
    assert problems == []


def build_case(step_count=200):
    """Return a forecast 4 s ahead and its truth. The clipper has a hit at 20-29 s and a miss at 150 s; the hook has a
    false alarm at 60-69 s and no labels at 100-119 s."""
    times_s = np.arange(step_count, dtype=float)
    table = pd.DataFrame({"time_s": times_s, "idle_tool": 0.0, "clipper": 0.0, "hook": 0.0})
    table.loc[[*range(20, 30), 150], "clipper"], table.loc[100:119, "hook"] = 1, np.nan
    names, probability = ("idle_tool", "clipper", "hook"), np.zeros((step_count, 2, 3))
    probability[16:26, 0, 1], probability[56:66, 0, 2] = 0.9, 0.503
    events = Probabilities(times_s, np.array([4.0, 8.0]), names, probability)
    alerts = (Alert(16.0, "no_clips", 0.9, "clipper may occur"), Alert(70.0, "no_clips", 0.6, "clipper may occur"))
    return sg.Forecast("case", GRAPH, times_s, {"events": events}, alerts), sg.read(GRAPH, table)[0]


@pytest.fixture(scope="module")
def case_path(tmp_path_factory):
    path, (forecast, truth) = tmp_path_factory.mktemp("review") / "case.html", build_case()
    write_review(forecast, path, truth=truth)
    return path


def capture_pixels(locator):
    return np.asarray(Image.open(io.BytesIO(locator.screenshot())).convert("RGB")).astype(int)


def find_marks(page, label, color_name):
    """Return the x and y of a timeline row's pixels of one colour, as fractions of the row's size."""
    pixels = capture_pixels(page.locator(f"[data-row={label}] canvas"))
    y, x = np.nonzero((np.abs(pixels - COLORS[color_name]) < 4).all(2))
    return x / pixels.shape[1], y / pixels.shape[0]


def get_view(page):
    """Return the start and the length of the view in steps, from the cursor's geometry."""
    style = page.evaluate("({left: cursor.style.left, width: cursor.style.width})")
    left, width = (float(style[key].rstrip("%")) for key in ("left", "width"))
    return int(page.input_value("#seek")) - left / width, 100 / width


def test_outcomes_are_drawn_at_the_target_time_and_differ_in_position(open_page, case_path):
    page = open_page(case_path)
    x, y = find_marks(page, "clipper", "hit")
    assert (200 * x.min(), 200 * x.max()) == pytest.approx((20, 30), abs=0.6)
    assert y.min() < 0.3 and y.max() > 0.7
    x, y = find_marks(page, "clipper", "miss")
    assert 200 * x.mean() == pytest.approx(150.5, abs=0.5) and y.min() > 0.5
    x, y = find_marks(page, "hook", "false alarm")
    assert (200 * x.min(), 200 * x.max()) == pytest.approx((60, 70), abs=0.6) and y.max() < 0.5
    upper_half = capture_pixels(page.locator("[data-row=hook] canvas"))[:14]
    known, unknown = (np.array_split(upper_half, 10, axis=1)[index] for index in (7, 5))
    assert known.min() == 255 > unknown.min()


def test_keys_move_between_errors_and_warnings(open_page, case_path):
    page = open_page(case_path)
    page.keyboard.press("n")
    assert page.inner_text("#status").startswith("hook at 1:00: 4 s earlier the model gave it 51%. False alarm")
    page.keyboard.press("n")
    assert page.inner_text("#status").startswith("clipper at 2:30: 4 s earlier the model gave it 0%. Miss")
    page.keyboard.press("Shift+N")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#clock") == "1:01 / 3:19"
    page.keyboard.press("w")
    assert page.inner_text("#warnings [aria-pressed=true]").startswith("1:10 False alarm")
    assert "started 2 times. The model had 1 of them right, and 11 s of errors" in page.inner_text("#summary")


def test_choosing_a_breach_moves_everything_and_the_link_restores_it(open_page, case_path):
    page = open_page(case_path, "time=abc&from=9&to=1e999&warning=77&horizon=3&query=hook")
    entries = page.locator("#warnings button strong").all_inner_texts()
    assert entries[0] == "0:16 Warning. The breach followed after 4 s."
    assert entries[2].startswith("2:30 Missed breach")
    page.locator("#warnings button").last.click()
    page.select_option("#horizon", label="8 s ahead")
    page.wait_for_url("**/*#time=150&horizon=8&from=80&to=200&warning=3&row=clipper")
    page = open_page(case_path, page.url.partition("#")[2])
    assert get_view(page) == pytest.approx((80, 120), abs=0.01)
    assert page.inner_text("#status").startswith("clipper at 2:30: 8 s earlier")
    assert page.inner_text("#warnings [aria-pressed=true]").startswith("2:30")


def test_labels_are_sorted_by_activity_and_searched(open_page, case_path):
    page = open_page(case_path)
    titles = page.locator("#rows button span:first-child")
    assert titles.all_inner_texts() == ["clipper", "hook", "idle tool"]
    assert open_page(case_path, "from=50&to=90") and titles.all_inner_texts() == ["hook", "clipper", "idle tool"]
    page.keyboard.type("/TOOL id")
    assert titles.all_inner_texts() == ["idle tool"]


def test_one_step_of_a_long_operation_is_visible_and_can_be_zoomed_to(open_page, tmp_path):
    forecast, truth = build_case(50_000)
    write_review(forecast, tmp_path / "long.html", truth=truth)
    page = open_page(tmp_path / "long.html", "time=25000")
    assert len(find_marks(page, "clipper", "miss")[0]) > 10
    page.locator("#seek").fill("150")
    page.keyboard.type("+" * 14)
    page.keyboard.press("ArrowLeft")  # The cursor tints its step.
    assert get_view(page) == pytest.approx((146.5, 8))
    x, _ = find_marks(page, "clipper", "miss")
    assert (146.5 + 8 * x.min(), 146.5 + 8 * x.max()) == pytest.approx((150, 151), abs=0.05)


def test_touch_taps_pans_and_pinches(open_page, case_path):
    page = open_page(case_path)
    box, session = page.locator("[data-row=hook] canvas").bounding_box(), page.context.new_cdp_session(page)

    def move_fingers(*all_fractions):
        for index, fractions in enumerate([*all_fractions, ()]):
            points = [{"x": box["x"] + fraction * box["width"], "y": box["y"] + 9} for fraction in fractions]
            event_type = "touchStart" if not index else "touchMove" if points else "touchEnd"
            session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
        page.evaluate("new Promise(requestAnimationFrame)")

    move_fingers([0.5525])
    assert page.inner_text("#status").startswith("hook at 1:50") and "unknown" in page.inner_text("#status")
    move_fingers([0.4, 0.6], [0.3, 0.7])
    assert get_view(page) == pytest.approx((50, 100), abs=1)
    move_fingers([0.5], [0.3])
    assert get_view(page) == pytest.approx((70, 100), abs=1)


def test_workflow_from_the_graph_alone(open_page, tmp_path):
    phases = np.repeat(["open", "close"], [50, 70])
    table = pd.DataFrame({"time_s": range(120), **{name: 1 * (phases == name) for name in GRAPH.of_kind("phase")}})
    labels = sg.read(GRAPH, table)[0]
    forecast = sg.Predictor.from_graph(GRAPH).predict(labels)
    write_review(forecast, tmp_path / "truth.html", truth=labels, inputs=labels)
    page = open_page(tmp_path / "truth.html", "time=30&row=phase,+next")
    text, percent = page.inner_text("#workflow"), round(100 * forecast.next.of("repair")[30])
    assert "Present phase: open (as labelled)" in text and "It really took 89 s" in text
    assert f"about {forecast.remaining.of('remaining_s')[30].round() / 60:.1f} min".replace(".0", "") in text
    assert page.inner_text("#status").endswith(f"expected repair ({percent}%). Wrong: close came next.")

    write_review(forecast, tmp_path / "inputs.html", inputs=labels)
    text = open_page(tmp_path / "inputs.html", "time=30").inner_text("body")
    assert "Present phase: open (according to the model)" in text and "No labels were given" in text
    assert "came next" not in text and "really took" not in text


def write_moving_square(path, start_s):
    """Write 20 frames at 2 fps of a red square that moves right. Return a motion forecast with its boxes."""
    centers = (20 + 6 * np.arange(20)) / 160
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 2, {"preset": "ultrafast"})
        stream.codec_context.width, stream.codec_context.height = 160, 120
        for index, x in enumerate(np.round(160 * centers).astype(int)):
            image = np.zeros((120, 160, 3), np.uint8)
            image[70:110, x - 16 : x + 16, 0] = 255
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts, frame.time_base = index + 2 * start_s, Fraction(1, 2)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    columns = {"time_s": np.arange(20) / 2, "label": "idle_tool", "cx": centers, "cy": 0.75, "w": 0.2, "h": 1 / 3}
    inputs = sg.read(GRAPH, pd.DataFrame(columns))[0]
    motion = Motion(inputs.times_s, np.array([0.5]), GRAPH.names, inputs.boxes, inputs.boxes.xywh[:, None])
    return sg.Forecast("case", GRAPH, inputs.times_s, {"motion": motion})


def measure_box_offset(page):
    """Return the largest distance in pixels between an edge of the box and that of the square."""
    red, green, blue = np.moveaxis(capture_pixels(page.locator("#stage")), 2, 0)
    square, box = np.argwhere((red > 70) & (green + blue < 40)), np.argwhere((red > 200) & (blue > 190) & (green < 160))
    if not len(square) or not len(box):
        return np.inf
    return np.abs([box.min(0) - square.min(0), box.max(0) - square.max(0)]).max()


def check_box_is_on_square(page, timeout_s=20):
    # The browser reports the end of a seek before it presents the frame, so a screenshot can show the previous one.
    deadline = time.monotonic() + timeout_s
    while (offset := measure_box_offset(page)) > 4 and time.monotonic() < deadline:
        page.wait_for_timeout(50)
    assert offset <= 4


def test_boxes_stay_on_a_video_whose_timestamps_start_late(open_page, tmp_path):
    (tmp_path / "made").mkdir()
    forecast = write_moving_square(tmp_path / "made/case #4.mp4", start_s=5)
    write_review(forecast, tmp_path / "made/case.html", video=tmp_path / "made/case #4.mp4")
    page = open_page((tmp_path / "made").rename(tmp_path / "moved") / "case.html", "time=7")
    check_box_is_on_square(page)
    page.set_viewport_size({"width": 420, "height": 800})
    page.locator("#seek").fill("3")
    check_box_is_on_square(page)
    page.set_viewport_size({"width": 1200, "height": 800})
    page.keyboard.press("Space")
    page.wait_for_function("() => seek.valueAsNumber > 3")
    page.keyboard.press("Space")
    check_box_is_on_square(page)


def test_missing_video_can_be_chosen(open_page, tmp_path):
    forecast = write_moving_square(tmp_path / "renamed.mp4", start_s=0)
    write_review(forecast, tmp_path / "case.html", video=tmp_path / "case.mp4")
    page = open_page(tmp_path / "case.html", "time=4")
    page.get_by_text("The video case.mp4 is missing").wait_for()
    with page.expect_file_chooser() as chooser:
        page.get_by_text("Choose video").click()
    chooser.value.set_files(tmp_path / "renamed.mp4")
    check_box_is_on_square(page)
    assert page.inner_text("#video-message") == ""


def test_graph_panel_shows_the_forecast(open_page, predictor, operations, tmp_path):
    forecast = predictor.predict(operations[4])
    write_review(forecast, tmp_path / "case.html", truth=operations[4], inputs=operations[4])
    page = open_page(tmp_path / "case.html", "time=100")
    page.get_by_text("Knowledge graph").click()
    page.wait_for_selector("#graph text")
    texts = page.locator("#graph text").all_text_contents()
    percent = float(texts[texts.index("close dura") + 1].rstrip("%"))
    assert percent == pytest.approx(100 * forecast.events.of("close_dura", 4)[100], abs=1)


def test_evaluation_page_opens_with_the_verdict_and_sorts(open_page, tmp_path):
    """The forecasts are exact, except that those of the hook are inverted in the operation case3."""
    rng, labels = np.random.default_rng(0), []
    for index in range(6):
        table = pd.DataFrame(rng.integers(0, 2, (60, 2)), columns=["clipper", "hook"]).assign(time_s=range(60))
        labels += sg.read(GRAPH, table.assign(video=f"case{index}"))
        future = table[4:].assign(time_s=range(56), horizon_s=4)
        future = future.assign(hook=1 - future.hook) if index == 3 else future
        future.to_csv(tmp_path / f"case{index}.events.csv", index=False)
    evaluation = sg.score(GRAPH, tmp_path, labels)
    write_run_report(evaluation, tmp_path / "evaluation.html")
    page = open_page(tmp_path / "evaluation.html")
    assert "Against persistence: better in 2 of 2" in page.locator("section").first.inner_text()
    expected = evaluation.differences.query("metric == 'mAP' and baseline == 'persistence'").iloc[0]
    cells = page.locator("#verdict tbody tr").first.locator("td").all_inner_texts()
    assert cells[5:7] == [f"{expected['value']:+.1f}", f"{expected.low:+.1f} to {expected.high:+.1f}"]
    assert page.locator("#operations td").first.inner_text() == "case3"
    assert page.locator("#labels td").first.inner_text() == "hook"
    for first_name in ("case0", "case5"):
        page.locator("#operations").get_by_role("button", name="Operation").first.click()
        assert page.locator("#operations td").first.inner_text() == first_name

    write_run_report(replace(evaluation, operations=evaluation.operations[:2]), tmp_path / "few.html")
    assert "ahead (unconfirmed) in 2 of 2" in open_page(tmp_path / "few.html").inner_text("#verdict ul")


def test_names_stay_text(open_page, tmp_path):
    graph = sg.load_graph({"name": MARKUP, "concepts": {MARKUP: [f"a{MARKUP}", "b"]}})
    operations = sg.simulate(graph, 3, seconds=60, boxes=False)
    predictor = sg.train(graph, operations, epochs=1)
    write_review(replace(predictor.predict(operations[0]), name=MARKUP), tmp_path / "review.html", truth=operations[0])
    write_run_report(sg.evaluate(predictor, operations, allow_training=True), tmp_path / "scores.html", predictor)
    for name in ("review.html", "scores.html"):
        page = open_page(tmp_path / name)
        assert MARKUP in page.inner_text("body")
        assert page.locator("img[src=x]").count() == 0


def test_notebook_displays(graph, predictor, operations):
    assert graph._repr_png_().startswith(b"\x89PNG")
    assert "close_dura" in predictor.predict(operations[4])._repr_html_()
    assert "persistence" in sg.evaluate(predictor, operations[4])._repr_html_()
