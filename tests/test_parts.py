"""An operation that was recorded in several files, and labels with another origin than their video."""

import av
import numpy as np
import pandas as pd
import pytest
from test_decoding import BrightnessDetector, encode_video

import surggraph as sg
from surggraph.data.pairing import pair_recordings
from surggraph.vision import collect_inputs, collect_labels

GRAPH = sg.load_graph({"concepts": {"instrument": ["grasper", "hook"]}})
HEADER = "label,start_s,end_s\n"
NAN = np.nan


def read_hook(source, **options):
    (recording,) = sg.read(GRAPH, source, rate_hz=1, options=sg.ReadOptions(**options))
    return recording.name, recording.to_frame().hook.to_numpy()


def test_state_tables_follow_each_other_in_numeric_order(write, tmp_path):
    for number in range(1, 12):
        write(f"case_part{number}.csv", f"time_s,hook\n0,{int(number == 10)}\n1,0\n")
    np.testing.assert_equal(read_hook(tmp_path), ("case", np.arange(22) == 18))


def test_listed_parts_start_at_their_times_and_gaps_are_unknown(write, tmp_path):
    write("parts.csv", "Video,Part,Start (s)\ncase,b.mp4,\ncase,a.mp4,0:05\n")
    write("labels/a.csv", HEADER + "hook,1,2\n")
    write("labels/b.csv", HEADER + "hook,1,3\n")
    np.testing.assert_equal(read_hook(tmp_path), ("case", [0, 1, 1, NAN, NAN, 0, 1]))
    assert not sg.read(GRAPH, tmp_path / "labels/b.csv")[0].is_complete


def test_interval_tables_need_the_length_of_their_part(write, tmp_path):
    for number in (1, 2):
        write(f"labels/case_part{number}.csv", HEADER + "hook,1,2\n")
    with pytest.raises(sg.InputError, match=r"case_part1\.csv: .*how long.*parts\.csv"):
        read_hook(tmp_path / "labels")
    write("videos/case_part1.mp4", encode_video("mp4", range(30)))
    np.testing.assert_equal(read_hook(tmp_path / "labels"), ("case", [0, 1, 0, 0, 1]))


def test_parts_that_share_a_clock_keep_their_times(write, tmp_path):
    write("case.part1.csv", HEADER + "hook,0,2\n")
    write("case.part2.csv", HEADER + "hook,3,4\n")
    np.testing.assert_equal(read_hook(tmp_path), ("case", [1, 1, 0, 1]))


def test_missing_part_is_rejected(write, tmp_path):
    for number in (1, 3):
        write(f"case_part{number}.csv", "time_s,hook\n0,1\n1,1\n")
    with pytest.raises(sg.InputError, match="part 2 of case is missing"):
        read_hook(tmp_path)


def test_features_and_tracks_of_parts_are_joined(write, tmp_path):
    for number in (1, 2):
        np.save(tmp_path / f"case_part{number}.npy", np.full((2, 1), number))
        write(f"case_part{number}.csv", "time_s,label,cx,cy,w,h,track\n1,hook,.5,.5,.1,.1,0\n")
    (recording,) = sg.read(GRAPH, tmp_path, options=sg.ReadOptions(fps=1))
    assert recording.features[:].values.ravel().tolist() == [1, 1, 2, 2]
    assert recording.boxes_to_frame()[["time_s", "track"]].to_numpy().tolist() == [[1, 0], [3, 1]]


def test_video_parts_are_sampled_on_the_clock_of_the_operation(write, tmp_path):
    for number in (1, 2, 3):
        write(f"case_part{number}.mp4", encode_video("mp4", range(15)))
    (whole,) = sg.read_video(GRAPH, write("whole/a.mp4", encode_video("mp4", range(15))), detector=BrightnessDetector())
    write("parts.csv", "video,part,start_s\ncase,case_part1,\ncase,case_part2,\ncase,case_part3,5\n")
    (recording,) = sg.read_video(GRAPH, tmp_path.glob("*.mp4"), rate_hz=1, detector=BrightnessDetector())
    assert recording.observed_mask.tolist() == [True, True, True, False, False, True, True]
    np.testing.assert_allclose(recording.boxes.xywh, whole.boxes.xywh[[0, 10, 5, 0, 10]])


def test_overlay_spans_all_parts(write, tmp_path):
    from surggraph.viz import write_overlay

    for number in (1, 2):
        write(f"videos/case_part{number}.mp4", encode_video("mp4", range(15)))
    forecast = sg.Forecast("case", sg.load_graph(GRAPH), np.arange(3.0))
    write_overlay(tmp_path / "videos", forecast, tmp_path / "overlay.mp4")
    with av.open(tmp_path / "overlay.mp4") as container:
        assert sum(1 for _ in container.decode(video=0)) == 30


def test_parts_of_one_operation_have_one_identity():
    first, second = (sg.from_features(GRAPH, f"case_part{n}", np.ones((2, 1)), [0, 1]) for n in (1, 2))
    assert first.is_of(second)


@pytest.mark.parametrize(("offset_s", "expected"), [(2, [NAN, NAN, 0, 1, 1]), (-2, [1, NAN, NAN, NAN, NAN])])
def test_offset_moves_labels_but_not_features(write, tmp_path, offset_s, expected):
    write("case.csv", HEADER + "hook,1,3\n")
    np.save(tmp_path / "case.npy", np.ones((5, 1)))
    np.testing.assert_equal(read_hook(tmp_path, fps=1, offsets_s={"*": 9, "case": offset_s})[1], expected)


def test_offset_moves_labels_but_not_input_tables(write):
    labels, inputs = write("labels/case.csv", HEADER + "hook,0,1\n"), write("inputs/case.csv", HEADER + "hook,2,3\n")
    options = sg.ReadOptions(offsets_s={"*": 2})
    collections = [
        collect(GRAPH, path, 1, options, None) for collect, path in ((collect_labels, labels), (collect_inputs, inputs))
    ]
    (pair,) = pair_recordings(*collections, 1)
    np.testing.assert_equal(pair.inputs.to_frame().hook.to_numpy(), [0, 0, 1])
    np.testing.assert_equal(pair.labels.to_frame().hook.to_numpy(), [NAN, NAN, 1])


def test_offset_of_an_unknown_operation_is_rejected():
    with pytest.raises(sg.InputError, match="not read: csae"):
        read_hook(pd.DataFrame({"video": "case", "time_s": [0], "hook": 1}), offsets_s={"csae": 1})


def test_frame_rate_and_last_label_come_from_the_video_beside_the_table(write):
    write("case.mp4", encode_video("mp4", range(50)))
    table = write("case.csv", "label,start_frame\ngrasper,10\nhook,40\n")
    np.testing.assert_equal(read_hook(table)[1], [NAN, 0, 0, 0, 1])
    with pytest.raises(sg.InputError, match="--fps"):  # These may be the numbers of sampled frames.
        read_hook(write("case.csv", "label,start_frame\ngrasper,1\nhook,4\n"))
