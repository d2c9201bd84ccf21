import io
import json
import os
import socket
import sys
import threading
from contextlib import contextmanager

import av
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import surggraph as sg
from surggraph.cli import main
from surggraph.inference.live import follow_lines
from surggraph.inference.live_lines import MAX_LINE_BYTES, iterate_lines, parse_line
from surggraph.inference.live_video import iterate_latest_frames

GRAPH = """\
concepts: {phase: [a, b, c], step: [p, q]}
kinds: {phase: {exclusive: true, order: [a, b, c]}, step: {exclusive: true, order: [p, q]}}
workflow: {a: {duration: 1 min}, b: {duration: 2 min}, c: {duration: 1 min}}
"""


def test_live_forecasts_from_a_graph_and_skips_invalid_lines(write, monkeypatch, capsys):
    table = pd.DataFrame({"time_s": [0, 1, 5], "a": [1, 1, 0], "b": [0, 0, 1]})
    lines = [json.dumps({"time_s": row.pop("time_s"), "scores": row | {"c": None}}) for row in table.to_dict("records")]
    invalid_lines = ['{"time_s": 2', '{"time_s": 2, "scores": {"z": 1}}', lines[0], "x" * 3 * MAX_LINE_BYTES]
    graph = write("graph.yaml", GRAPH)
    with write("lines", "\r\n".join([*lines[:2], "", *invalid_lines, lines[2]])).open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert main(["live", str(graph), "-"]) == 0
    output, errors = capsys.readouterr()
    assert [line.split(":")[1] for line in errors.splitlines()] == ["4", "5", "6", "7"]
    updates = [json.loads(line) for line in output.splitlines()]
    assert [(update["time_s"], update["skipped"]) for update in updates] == [(0, 0), (1, 0), (5, 3)]
    offline = sg.Predictor.from_graph(graph).predict(table)
    assert updates[-1]["next"]["c"] == pytest.approx(offline.next.of("c")[-1], abs=1e-4)
    assert updates[-1]["next"]["p"] is None
    assert updates[-1]["remaining"]["upper_s"] == pytest.approx(offline.remaining.of("upper_s")[-1], abs=1e-2)


def test_lines_give_scores_and_boxes_to_a_run(predictor, write):
    box = sg.Box("grasper", 0.5, 0.4, 0.1, 0.1, track=3)
    with write("lines", json.dumps({"time_s": 7, "scores": {"grasper": 1}, "boxes": [box._asdict()]})).open() as file:
        (update,) = follow_lines(predictor, file.fileno())
    expected = predictor.stream(compiled=False).step(7, scores={"grasper": 1}, boxes=[box])
    assert update["events"]["4"]["grasper"] == pytest.approx(expected.events.of("grasper", 4)[0], abs=1e-4)
    assert update["motion"][0]["track"] == 3


def test_lines_end_after_the_timeout():
    read_end, write_end = os.pipe()
    os.write(write_end, b"first\nunfinished")
    lines = iterate_lines(read_end, "pipe", 0.3)
    assert next(lines) == b"first\n"
    with pytest.raises(sg.InputError, match=r"no line for 0\.3 s"):
        next(lines)
    os.close(write_end)


KEYS = st.sampled_from(["time_s", "scores", "boxes", "features", "a"])
VALUES = st.recursive(
    st.none() | st.floats() | st.text(max_size=2), lambda v: st.lists(v) | st.dictionaries(KEYS, v), max_leaves=4
)


@given(st.binary(max_size=20) | st.dictionaries(KEYS, VALUES).map(lambda entry: json.dumps(entry).encode()))
def test_any_line_is_parsed_or_rejected(line):
    try:
        time_s, _ = parse_line(line)
    except sg.InputError as error:
        assert "Expected a line" in str(error)
    else:
        assert np.isfinite(time_s)


@pytest.fixture(scope="module")
def transport_stream():
    """Eight seconds, which is more than FFmpeg probes."""
    with av.open(buffer := io.BytesIO(), "w", format="mpegts") as container:
        stream = container.add_stream("mpeg2video", 25, width=32, height=32)
        for _ in range(200):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
        container.mux(stream.encode())
    return buffer.getvalue()


@contextmanager
def serve_stream(content, endings):
    """Send `content` to one client for each of `endings`, and then 'close' or 'stall'. Later clients are refused."""
    server, connections = socket.create_server(("127.0.0.1", 0)), []

    def serve():
        with server:
            for ending in endings:
                connections.append(server.accept()[0])
                connections[-1].sendall(content)
                if ending == "close":
                    connections[-1].close()

    address = f"tcp://user:secret@127.0.0.1:{server.getsockname()[1]}"
    threading.Thread(target=serve, daemon=True).start()
    yield address
    for connection in connections:
        connection.close()


def test_stream_reconnects_on_one_clock_and_ends_when_it_stays_closed(transport_stream, caplog):
    with serve_stream(transport_stream, ["stall", "close"]) as address:
        steps = [frame.step for frame in iterate_latest_frames(address, None, 1, 1, 1)]
    assert steps == sorted(set(steps)) and steps[-1] >= 15
    assert "no frame for 1 s" in caplog.text and "was closed" in caplog.text and "secret" not in caplog.text


def test_stalled_stream_raises_after_its_attempts(transport_stream):
    with serve_stream(transport_stream, ["stall"]) as address, pytest.raises(sg.InputError, match="after 1 attempts"):
        list(iterate_latest_frames(address, None, 1, 1, 1))
