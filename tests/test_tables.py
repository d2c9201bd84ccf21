import contextlib
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import surggraph as sg

CLEAN = "time_s,grasper,close_dura\n0,1,0\n1,0.5,1\n2,,1\n"


def read(graph, path, **options):
    return sg.read(graph, path, options=sg.ReadOptions(**options))[0]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "time_s;grasper;close_dura\n0;1;0\n1;0,5;1\n2;;1\n",
        CLEAN.replace(",", "\t"),
        " Time_S , GRASPER ,Close Dura\n 0 , 1 ,0\n1, 0.5 ,1\n2, ,1\n",
        "Case 7, annotated in May\n\n" + CLEAN.replace("\n1", "\n,,\n\n1") + "\n\n",
        "time_s,grasper,close_dura\n2,,1\n0,1,0\n1,0.5,1\n",
        "time_s,grasper,close_dura\n0:00,TRUE,false\n0:01,0.5,yes\n0:02,NA,1\n",
        CLEAN.replace("\n", ",\n"),
        "time_s,grasper,close_dura,Remarks\n0,1,0,checked\n1,0.5,1,\n2,,1,\n",
    ],
)
def test_tables_as_people_save_them(graph, write, text):
    pd.testing.assert_frame_equal(
        read(graph, write("a.csv", text)).to_frame(), read(graph, write("b.csv", CLEAN)).to_frame()
    )


def test_xlsx_dataframes_and_frame_numbers(graph, write, tmp_path):
    table = pd.read_csv(write("a.csv", CLEAN))
    table.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    by_frame = table.rename(columns={"time_s": "frame"}).assign(frame=[0, 25, 50])
    for source in (tmp_path / "a.xlsx", by_frame):
        pd.testing.assert_frame_equal(read(graph, source, fps=25).to_frame(), read(graph, table).to_frame())


def test_unknown_is_not_zero_and_explicit_labels_win(graph, write):
    table = read(graph, write("a.csv", "time_s,needle_driver,close_dura\n0,0,1\n1,,0\n2,1,\n")).to_frame()
    assert "grasper" not in table
    np.testing.assert_equal(table.needle_driver.to_numpy(), [0, np.nan, 1])
    np.testing.assert_equal(table.suture.to_numpy(), [1, 0, np.nan])


def test_intervals_exclude_their_end_and_last_as_long_as_what_they_join(graph, write):
    intervals = write("i/case.csv", "label,start_s,end_s\ngrasp,1,3\n")
    assert read(graph, intervals).to_frame().grasp.tolist() == [0, 1, 1]
    longer = pd.DataFrame({"video": "CASE", "time_s": range(5), "grasper": 1})
    assert read(graph, [intervals, longer]).to_frame().grasp.tolist() == [0, 1, 1, 0, 0]


def test_resampling_never_looks_ahead(graph):
    table = pd.DataFrame({"time_s": np.arange(50) / 25, "grasp": np.arange(50) > 25})
    assert sg.read(graph, table, rate_hz=1)[0].to_frame().grasp.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time_s,grasperr\n0,1\n", "a.csv:1: .*Did you mean 'grasper'"),
        ("time_s,grasp\n0,1\n\n0,0\n", "a.csv:4: .*repeats"),
        ("time_s,grasp\n0,2\n", "a.csv:2: .*0 to 1"),
        ("time_s,grasp\n0,1\n1,NaN\n", "a.csv:3: .*not a finite number"),
        ("time_s,grasp,Grasp\n0,1,1\n", "two columns"),
        ("time_s,grasp\n0,1,1\n", "a.csv:2: .*no name"),
        ("frame,grasp\n0,1\n", "--fps"),
        ("label,start_s,end_s\ngrasp,5,2\n", "a.csv:2: .*end after it starts"),
        ("time_s,label,cx,cy,w,h\n0,grasper,320,200,50,50\n", "a.csv:2: .*pixels"),
        ("time_s,label,cx,cy,w,h\n0,grasper,.5,,.1,.1\n", "a.csv:2: cy is empty"),
        ("video,time_s,grasp\n../up,0,1\n", "without slashes"),
        ("time_s,grasp\n0,1\n1,1\n2,1\n9999999999,1\n", "limit"),
        ("", "no header"),
        (b"time_s,grasp\n0,\xe9\n", "a.csv:2: .*UTF-8"),
    ],
)
def test_invalid_tables_report_location_and_cause(graph, write, text, cause):
    with pytest.raises(sg.InputError, match=cause):
        read(graph, write("a.csv", text))


def test_every_box_format_gives_the_same_boxes(graph, write, tmp_path):
    write("yolo/case_1.txt", "0 0.5 0.25 0.2 0.1\n")
    write("yolo/case_3.txt", "0 0.6 0.25 0.2 0.1\n")
    write("mot/case/det/det.txt", "1,-1,80,20,40,10,1,-1,-1,-1\n3,-1,100,20,40,10,1,-1,-1,-1\n")
    coco = {
        "categories": [{"id": 4, "name": "Grasper"}],
        "images": [{"id": n, "file_name": f"case_{n}.png", "width": 200, "height": 100} for n in range(3)],
        "annotations": [{"image_id": n, "category_id": 4, "bbox": [80 + 10 * n, 20, 40, 10]} for n in (0, 2)],
    }
    corners = write("case.csv", "frame,label,x1,y1,x2,y2\n0,grasper,80,20,120,30\n1,,,,,\n2,grasper,100,20,140,30\n")
    for source in (tmp_path / "yolo", tmp_path / "mot", write("coco.json", json.dumps(coco)), corners):
        recording = read(graph, source, fps=2, frame_size=(200, 100), classes=["grasper"])
        boxes = recording.boxes_to_frame()[["time_s", "cx", "cy", "w", "h"]]
        assert (recording.name, recording.rate_hz) == ("case", 2)
        np.testing.assert_allclose(boxes, [[0, 0.5, 0.25, 0.2, 0.1], [1, 0.6, 0.25, 0.2, 0.1]], atol=1e-6)


def test_features_are_read_without_pickles(graph, tmp_path):
    np.save(tmp_path / "case.npy", np.ones((4, 3)))
    assert read(graph, tmp_path / "case.npy", fps=2).times_s.tolist() == [0, 0.5, 1, 1.5]
    np.save(tmp_path / "case.npy", np.array([{}]))
    with pytest.raises(sg.InputError, match="Pickled"):
        read(graph, tmp_path / "case.npy", fps=2)


def test_summary_and_draft(graph, write, cli):
    path = write("a.csv", 'time_s,grasp,"hook,cut,liver"\n0,1,0\n1,0,1\n2,,1\n3,,1\n')
    summary = sg.summarize(sg.read(graph, path, options=sg.ReadOptions(ignore=["*"])))
    assert summary.unmatched == ("hook,cut,liver",)
    assert summary.labels[["label", "on %", "unknown %"]].values.tolist() == [["grasp", 50, 50]]
    cli("draft", path, "--out", path.with_suffix(".yaml"))
    assert read(path.with_suffix(".yaml"), path).to_frame().liver.tolist() == [0, 1, 1, 1]


HEADERS = [
    "time_s,grasp",
    "video,time_s,grasp",
    "label,start_s,end_s",
    "time_s,label,cx,cy,w,h,score,track",
    "image,grasp",
]
CELLS = st.sampled_from(["", "0", "1", "0.5", "-1", "2", "1e400", "nan", "0:07", "grasper", '"', " ", "a_1.png", "\0"])


@given(st.sampled_from(HEADERS), st.lists(st.lists(CELLS, min_size=8, max_size=8), max_size=3), st.integers(-1, 1))
def test_any_table_reads_or_raises_input_error(graph, tmp_path_factory, header, rows, extra):
    path = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    path.write_text("\n".join([header, *(",".join(row[: header.count(",") + 1 + extra]) for row in rows)]))
    with contextlib.suppress(sg.InputError):
        states = read(graph, path, fps=1).states
        assert ((states.values >= 0) & (states.values <= 1)).all()
