"""The code in the manual, the examples and the demo, each with a few updates of training."""

import argparse
import ast
import json
import re
import runpy
import shlex
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import yaml

import surggraph as sg
from surggraph.cli.arguments import build_parser
from surggraph.training.schedule import Schedule
from surggraph.viz import render_video

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
MAX_SIMULATED_S = 120


@pytest.fixture(autouse=True)
def train_briefly_in_tmp_path(tmp_path, monkeypatch):
    build = Schedule.from_dataset

    def build_short_schedule(dataset, config, process_count):
        schedule = build(dataset, replace(config, epochs=1), process_count)
        return replace(schedule, updates_per_epoch=min(schedule.updates_per_epoch, 3))

    monkeypatch.setattr(Schedule, "from_dataset", build_short_schedule)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def simulate_short_operations(monkeypatch):
    simulate = sg.simulate

    def simulate_short(*arguments, seconds=MAX_SIMULATED_S, **options):
        return simulate(*arguments, seconds=min(seconds, MAX_SIMULATED_S), **options)

    monkeypatch.setattr(sg, "simulate", simulate_short)


@pytest.fixture(autouse=True)
def stream_without_onnx(monkeypatch):
    """Each conversion takes many seconds, and test_contract.py checks that it changes no forecast."""
    monkeypatch.setattr(sg.Predictor, "_compiled_step", None)


@pytest.fixture
def script(monkeypatch, capsys):
    def script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        monkeypatch.syspath_prepend(ROOT / "examples")
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return script


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_code_runs_and_links_resolve(page, cli):
    text, names = page.read_text("utf-8"), {}
    for language, note, code in re.findall(r"^```(\w+)(.*?)\n(.*?)^```", text, re.S | re.M):
        if title := re.search(r'title="(.*)"', note):
            Path(title[1]).write_text(code)
        elif language == "python":
            compiled = compile(code, page.name, "exec")
            if "needs-data" not in note:
                exec(compiled, names)
        for line in re.findall(r"^surggraph (.*)", code, re.M) if language == "sh" else ():
            words = shlex.split(line, comments=True)
            build_parser().parse_args(words) if "needs-data" in note else cli(*words)
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    assert page.name != "tutorial.md" or len(pd.read_csv("forecasts/case3.next.csv")) == 540


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("live.py", "expect"),
        ("new_procedure.py", "2-fold"),
        ("own_model.py", "persistence"),
        ("own_head.py", "training mean"),
    ],
)
def test_examples_run_on_simulated_data(script, name, printed):
    output = script(name)
    assert printed in output
    assert "simulated" in output


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("triplets", "probability_without"),
        ("cvs", "criterion"),
        ("clipping_warning", "false alarms/h"),
        ("pituitary_motion", "sampled futures"),
        ("workflow", "remaining_s"),
    ],
)
def test_predictor_example_writes_its_results(script, name, printed):
    output = script(f"{name}.py")
    assert printed in output
    assert "simulated" in output
    for result in ("run", "scores", "forecasts", "forecast.png", "review.html"):
        path = Path("runs", name, result)
        assert path.exists()
        assert str(path) in output


def test_predictor_example_trains_on_videos_and_forecasts_one_with_its_run(script, tiny_vit, monkeypatch):
    monkeypatch.setattr(sg, "Vision", lambda detector: tiny_vit, raising=False)
    write_labels_and_videos("cvs", 3)
    script("cvs.py", "labels", "--videos", "videos")
    test_video = max(Path("videos").iterdir())
    script("cvs.py", "--run", "runs/cvs/run", "--videos", test_video)
    first, second = (Path("runs", name, "forecasts", f"{test_video.stem}.events.csv") for name in ("cvs", "cvs-2"))
    assert first.read_text() == second.read_text()
    with pytest.raises(SystemExit, match="features"):
        script("cvs.py", "labels", "--run", "runs/cvs/run")


def test_predictor_example_refuses_a_used_output_directory(script, write, capsys):
    write("results/review.html", "kept")
    with pytest.raises(SystemExit):
        script("cvs.py", "--out", "results")
    assert "not an empty directory" in capsys.readouterr().err
    assert Path("results/review.html").read_text() == "kept"


def test_notebook_cells_run_and_display_a_result():
    cells, names = json.loads((ROOT / "examples/tour.ipynb").read_text("utf-8"))["cells"], {}
    for source in ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"):
        *statements, last = ast.parse(source.replace("%matplotlib inline", "")).body
        exec(compile(ast.Module(statements), "tour.ipynb", "exec"), names)
        result = eval(compile(ast.Expression(last.value), "tour.ipynb", "eval"), names)
        assert result is not None
        getattr(result, "_repr_html_", result.__repr__)()


def write_labels_and_videos(graph, operation_count):
    Path("labels").mkdir()
    for recording in sg.simulate(graph, operation_count, seconds=30):
        recording.to_frame().to_csv(f"labels/{recording.name}.csv", index=False)
        render_video(recording, f"videos/{recording.name}.mp4")


def test_hgt_experiments_run_from_video(script, tiny_vit):
    write_labels_and_videos("clipping_cvs", 6)
    backbone = ["--backbone", tiny_vit.backbone, "--weights", tiny_vit.weights, "--size", tiny_vit.size]
    output = script("papers/hgt.py", "clipping", "labels", "--videos", "videos", "--first-folds", 1, *backbone)
    assert all(row in output for row in ("RSSM", "Graph LSTM", "HGT without the CVS prior", "default", "simulated"))


def test_trajectory_experiment_runs(script, graph, graph_file):
    tables = [
        recording.boxes_to_frame().assign(video=recording.name) for recording in sg.simulate(graph, 4, seconds=60)
    ]
    pd.concat(tables[:3]).to_csv("train.csv", index=False)
    tables[3].to_csv("test.csv", index=False)
    assert "box-transformer, instrument" in script("papers/anatomy.py", graph_file, "train.csv", "test.csv")


def test_demo(cli):
    assert "simulated" in cli("demo", "--out", "demo")
    assert all(
        Path("demo", name).exists() for name in ("report.html", "pituitary/motion.png", "pituitary/run/run.json")
    )


def test_every_public_name_resolves_and_is_documented():
    manual = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in sg.__all__ if not getattr(sg, name) or f"`{name}" not in manual] == []


def test_manual_lists_every_command_and_names_only_existing_options():
    (commands,) = (
        action.choices for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction)
    )
    assert [name for name in commands if f"`{name}`" not in (ROOT / "docs/commands.md").read_text("utf-8")] == []
    options = {option for parser in commands.values() for action in parser._actions for option in action.option_strings}
    # These two pages also give the options of example scripts.
    pages = [page for page in PAGES if page.name not in ("benchmarks.md", "papers.md")]
    named_options = {option for page in pages for option in re.findall(r"`(--[\w-]+)", page.read_text("utf-8"))}
    assert named_options - options == set()


def test_site_navigation_has_every_page():
    listed_names = set(re.findall(r'"([\w/-]+\.md)"', (ROOT / "zensical.toml").read_text("utf-8")))
    assert listed_names == {page.relative_to(ROOT / "docs").as_posix() for page in (ROOT / "docs").rglob("*.md")}


def test_citation_has_the_package_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))["version"] == project["version"]
