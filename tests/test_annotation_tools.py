"""The details of CVAT's, Label Studio's and BORIS's exports."""

import json

import numpy as np
import pandas as pd
import pytest
from format_samples import (
    CVAT_TASK,
    GRAPH,
    build_range,
    build_rectangle,
    build_task,
    format_cvat,
    format_cvat_box,
)

import surggraph as sg

BORIS_HEADER = "Observation id,Subject,Behavior,Behavior type,Time\n"


def read(path, **options):
    return sg.read(GRAPH, path, options=sg.ReadOptions(**options))


def test_cvat_keyframes_are_interpolated_and_empty_frames_are_known(write):
    boxes = format_cvat_box(1, left=0) + format_cvat_box(3, left=80) + format_cvat_box(4, 1) + format_cvat_box(6)
    (recording,) = read(write("a.xml", format_cvat(f'<track id="0" label="hook">{boxes}</track>')), fps=1)
    np.testing.assert_allclose(recording.boxes_to_frame()[["time_s", "cx"]], [[1, 0.1], [2, 0.3], [3, 0.5], [6, 0.3]])
    assert recording.observed_mask.tolist() == [True] * 8


def test_cvat_job_is_named_after_its_directory_and_covers_only_its_frames(write):
    meta = (
        "<job><start_frame>10</start_frame><stop_frame>20</stop_frame><frame_filter>step=5</frame_filter></job>"
        "<original_size><width>200</width><height>100</height></original_size>"
    )
    body = f'<track id="0" label="hook">{format_cvat_box(15)}</track><tag frame="15" label="open"/>'
    (recording,) = read(write("case3/annotations.xml", format_cvat(body, meta)), fps=5)
    assert (recording.name, recording.rate_hz) == ("case3", 1)
    np.testing.assert_equal(recording.to_frame().open.to_numpy(), [np.nan, np.nan, 0, 1, 0])


def test_cvat_project_numbers_frames_across_its_tasks(write):
    second_task = CVAT_TASK.replace("<id>1", "<id>2").replace("</name>", "</name><source>other.mp4</source>")
    body = "".join(f'<track label="hook" task_id="{task}">{format_cvat_box(8 * task - 5)}</track>' for task in (1, 2))
    path = write("a.xml", format_cvat(body, f"<project><tasks>{CVAT_TASK}{second_task}</tasks></project>"))
    assert {r.name: r.boxes_to_frame().time_s.tolist() for r in read(path, fps=1)} == {"case": [3], "other": [3]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<!DOCTYPE annotations [<!ENTITY a "hook">]><annotations>&a;</annotations>', "a.xml:1: a DOCTYPE"),
        (format_cvat("<a>" * 100), "nested"),
        (format_cvat('<track label="hook"><box frame="1"/></track>'), "a.xml:4: .*xtl"),
        (format_cvat('<tag frame="9" label="open"/>'), "a.xml:4: .*frames 0 to 7"),
        (format_cvat('<tag frame="1" label="open"/>', CVAT_TASK.replace("case", "../case")), "without slashes"),
        (format_cvat('<tag frame="1" label="open"/>', CVAT_TASK.replace(">7<", ">9999999999<")), "limit"),
    ],
)
def test_invalid_cvat_file_is_rejected(write, text, cause):
    with pytest.raises(sg.InputError, match=cause):
        read(write("a.xml", text), fps=1)


def test_other_xml_beside_tables_is_skipped(write, tmp_path):
    write("case.csv", "label,start_s,end_s\nopen,0,1\n")
    write("case.xml", "<recorder/>")
    assert "case.xml" in read(tmp_path)[0].provenance.notes[0]


def test_label_studio_rate_comes_from_keyframes_and_the_last_one_holds(write):
    rectangle = build_rectangle({"frame": 5, "x": 0}, {"frame": 7, "x": 20}, fps=4)
    (recording,) = read(write("a.json", json.dumps([build_task(rectangle)])), fps=25)
    expected = [[1, 0.1], [1.25, 0.2], [1.5, 0.3], [1.75, 0.3]]
    np.testing.assert_allclose(recording.boxes_to_frame()[["time_s", "cx"]], expected, atol=1e-6)


def test_label_studio_rectangle_turns_about_its_corner(write):
    path = write("a.json", json.dumps([build_task(build_rectangle({"frame": 8, "rotation": 90, "width": 10}))]))
    with pytest.raises(sg.InputError, match="--frame-size"):
        read(path)
    np.testing.assert_allclose(read(path, frame_size=(200, 100))[0].boxes.xywh, [[0.1, 0.3, 0.2, 0.2]], atol=1e-6)


def test_label_studio_predictions_are_not_read_beside_annotations(write):
    predicted = build_task(build_range("open", 1, 2), video="/data/local-files/?d=ward%201/b.mp4", key="predictions")
    assert [r.name for r in read(write("a.json", json.dumps([predicted])), fps=1)] == ["b"]
    (recording,) = read(write("a.json", json.dumps([build_task(build_range("open", 1, 2)), predicted])), fps=1)
    assert "without annotations are not used: b" in recording.provenance.notes[0]


def test_label_studio_annotators_who_disagree_need_a_ground_truth(write):
    task = build_task(build_range("open", 1, 2))
    task["annotations"].append({"result": [build_range("open", 1, 3)]})
    with pytest.raises(sg.InputError, match="task 5: it has 2 annotations"):
        read(write("a.json", json.dumps([task])), fps=1)
    task["annotations"][1]["ground_truth"] = True
    assert len(read(write("a.json", json.dumps([task])), fps=1)[0]) == 3


def test_boris_pairs_events_by_subject_and_never_shows_a_point_early(write, tmp_path):
    rows = ["a,open,START,0", "b,open,START,1", "a,open,STOP,2", "b,open,STOP,3", "a,clip,POINT,3.2"]
    path = write("a.csv", BORIS_HEADER + "".join(f"case,{row}\n" for row in rows))
    pd.read_csv(path).to_excel(tmp_path / "a.xlsx", index=False)
    for source in (path, tmp_path / "a.xlsx"):
        table = read(source)[0].to_frame()
        assert (table.open.tolist(), table["clip"].tolist()) == ([1, 1, 1, 0, 0], [0, 0, 0, 0, 1])


def test_boris_export_whose_header_lacks_a_column(write):
    text = "Observation id\tcase\n\nTime\tBehavior\tComment\tStatus\t\n1.000\topen\t\t\tSTART\n2.000\topen\t\t\tSTOP\n"
    assert read(write("a.tsv", text))[0].to_frame().open.tolist() == [0, 1]


def test_boris_unpaired_start_is_rejected(write):
    with pytest.raises(sg.InputError, match=r"a\.csv:2: .*no partner"):
        read(write("a.csv", BORIS_HEADER + "case,,open,START,1\n"))
