"""What every reader must do, on one sample of each format."""

import contextlib
import json
import random
import re

import numpy as np
import pandas as pd
import pytest
from format_samples import BOX, BOX_SAMPLES, GRAPH, SAMPLES

import surggraph as sg

GRAPH = sg.load_graph(GRAPH)
TOKENS = ["", "0", "-1", "1.5", "1e400", "99999999999999", "nan", "null", "[]", "{}", '""', "true", "x", "../x", "<"]


def read_sample(name, write, transform=lambda text: text):
    _, files, options = SAMPLES[name]
    for file_name, text in files.items():
        write(f"export/{file_name}", transform(text))
    return sg.read(GRAPH, write("export/README.md", "").parent, rate_hz=1, options=sg.ReadOptions(**options))


@pytest.mark.parametrize("is_from_windows", [False, True])
@pytest.mark.parametrize("name", SAMPLES)
def test_sample_is_read_and_its_format_is_recorded(name, is_from_windows, write):
    (recording,) = read_sample(name, write, lambda t: "\ufeff" + t.replace("\n", "\r\n") if is_from_windows else t)

    assert recording.provenance.format_titles == (SAMPLES[name][0],)
    if name in BOX_SAMPLES:
        boxes = recording.boxes_to_frame()[["time_s", "cx", "cy", "w", "h"]]
        np.testing.assert_allclose(boxes, [(1, *BOX), (2, *BOX)], atol=1e-6)
    else:
        assert recording.to_frame().open.tolist()[:4] == [0, 1, 1, 0]


@pytest.mark.parametrize("name", SAMPLES)
def test_draft_lists_the_labels_of_the_sample(name, write, tmp_path):
    (recording,) = read_sample(name, write)
    graph = sg.draft_graph(tmp_path / "export", options=sg.ReadOptions(**SAMPLES[name][2]))
    assert {*recording.given, *recording.box_classes} <= set(graph.names)


def replace_random_token(text, generator):
    tokens = list(re.finditer(r'"[^"\n]*"|[\w.]+', text))
    token = generator.choice(tokens)
    replacement = generator.choice(TOKENS)
    is_xml_value = text.startswith("<") and token[0].startswith('"')
    return text[: token.start()] + (f'"{replacement}"' if is_xml_value else replacement) + text[token.end() :]


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_sample_is_read_or_raises_input_error(name, write, trial_count=10):
    generator = random.Random(name)
    for _ in range(trial_count):
        target = generator.choice(list(SAMPLES[name][1].values()))
        damaged = replace_random_token(target, generator)
        with contextlib.suppress(sg.InputError):
            for recording in read_sample(name, write, lambda text: {target: damaged}.get(text, text)):  # noqa: B023
                assert "/" not in recording.name
                assert ((recording.states.values >= 0) & (recording.states.values <= 1)).all()
                assert not recording.boxes or np.isfinite(recording.boxes.xywh).all()


def test_own_reader_returns_a_data_frame(write, tmp_path):
    def read_notes(path, options):
        return pd.DataFrame(json.loads(path.read_text()), columns=["label", "start_frame", "end_frame"])

    write("case.notes", '[["open", 2, 6]]')
    reader = sg.Reader("Notes", r".+\.notes", read_notes, defaults={"fps": 2})
    (recording,) = sg.read(GRAPH, tmp_path, options=sg.ReadOptions(readers=[reader]))
    assert (recording.name, recording.provenance.format_titles) == ("case", ("Notes",))
    assert recording.to_frame().open.tolist() == [0, 1, 1]


def test_declared_layout_yields_to_given_options(write):
    reader = sg.Reader("Ward", r".+\.log", defaults={"fps": 2, "columns": {"what": "label", "from": "start_frame"}})
    options = sg.ReadOptions(readers=[reader], fps=1, columns={"to": "end_frame"})
    (recording,) = sg.read(GRAPH, write("case.log", "what,from,to\nopen,1,3\n"), options=options)
    assert recording.to_frame().open.tolist() == [0, 1, 1]


def test_options_survive_json_without_operation_names():
    options = sg.ReadOptions(fps=25, first_frame=0, columns={"a": "video"}, offsets_s={"case": 2})
    stored = json.loads(json.dumps(options.to_dict()))
    assert stored == {"fps": 25, "first_frame": 0, "columns": {"a": "video"}}
    assert sg.ReadOptions(fps=30).with_defaults(stored) == sg.ReadOptions(**stored | {"fps": 30})
