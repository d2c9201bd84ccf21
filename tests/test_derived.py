import numpy as np
import pandas as pd
import pytest

import surggraph as sg

CRITERIA = ["cvs_two_structures", "cvs_cystic_plate", "cvs_hepatocystic_triangle"]


def read_columns(graph, **columns):
    return sg.read(graph, pd.DataFrame(columns).rename_axis("time_s"))[0]


def test_relation_from_all_of_its_members():
    table = read_columns("cvs", **dict(zip(CRITERIA, [[1, 1, 0, 1], [1, 0, None, None], [1, 1, 1, 1]], strict=True)))
    np.testing.assert_equal(table.to_frame().cvs.to_numpy(), [1, 0, 0, np.nan])


def test_relation_from_overlapping_boxes():
    rows = [(t, "suction", x, 0.5, 0.1, 0.1) for t, x in enumerate([0.1, 0.45, 0.9])]
    rows += [(t, "left_carotid", 0.5, 0.5, 0.1, 0.1) for t in range(3)]
    (recording,) = sg.read("pituitary", pd.DataFrame(rows, columns=["time_s", "label", "cx", "cy", "w", "h"]))
    assert recording.to_frame().at_left_carotid.tolist() == [0, 1, 0]
    assert recording.violations()["instrument_at_carotid"].on.tolist() == [False, True, False]


def test_rule_needs_its_requirement_at_any_earlier_time():
    recording = read_columns("clipping_cvs", cvs=[0, 0, 1, 0, None], clipper_clip_cystic_duct=[0, 1, 0, 0, 1])
    assert recording.violations()["clipping_without_cvs"].on.tolist() == [False, True, False, False, False]
    assert recording.to_frame().cvs.tolist() == [0, 0, 1, 1, 1]


def test_rule_is_unknown_without_labels_of_its_requirement():
    broken = read_columns("clipping_cvs", clipper_clip_cystic_duct=[0, 1]).violations()["clipping_without_cvs"]
    assert broken.known.tolist() == [True, False]


def test_exclusive_concepts():
    table = read_columns("cholecystectomy", preparation=[1, 0], clipping_cutting=[None, None]).to_frame()
    np.testing.assert_equal(table.clipping_cutting.to_numpy(), [0, np.nan])
    with pytest.raises(sg.InputError, match="both on at 1 s"):
        read_columns("cholecystectomy", preparation=[1, 1], clipping_cutting=[0, 1])


def test_folds_keep_groups_together_and_test_each_operation_once():
    surgeon = {f"case{n}": f"S{n % 4}" for n in range(10)}
    folds = sg.make_folds(list(surgeon), 3, surgeon)
    assert sorted(name for fold in folds for name in fold.test) == sorted(surgeon)
    assert all({surgeon[n] for n in fold.train}.isdisjoint(surgeon[n] for n in fold.test) for fold in folds)
    with pytest.raises(sg.InputError, match="two sides"):
        sg.Split(("VID05",), test=("video_5",))


def test_official_folds():
    first = sg.make_folds([f"VID{n:02d}" for n in range(1, 112)], "cholect45")[0]
    assert (len(first.train), len(first.test)) == (31, 9)
    assert first.validation == ("VID74", "VID01", "VID56", "VID04", "VID13")
