"""Cells and names that have two readings get the right one, or an error that names the cause."""

import datetime

import openpyxl
import pandas as pd
import pytest

import surggraph as sg

GRAPH = sg.load_graph({"concepts": {"event": ["hook", "frame", "margin"]}})
HEADER = "label,start_s,end_s\n"


def read(path, **options):
    return sg.read(GRAPH, path, options=sg.ReadOptions(**options))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + "hook,14:02:10,14:05:31\n", "a.csv:2: .*time of day"),
        (HEADER + "hook,5:10,6:20\nhook,20:00,25:30:00\n", "a.csv:3: .*spreadsheet"),
        ("label;start_s;end_s\nhook;900;1.250\n", "a.csv:2: .*thousands"),
        ("label\tstart_s\tend_s\nhook\t900\t1,250\n", "a.csv:2: .*thousands"),
        ("timestamp,hook\n0,1\n40,1\n80,0\n", "time_ms"),
        ("case,label,start_s,end_s\nx,hook,0,5\ny,hook,0,9\n", "--columns case=video"),
        ("video,label,start_s,end_s\n01,hook,0,5\n1,hook,7,9\n", "a.csv:3: .*'01'"),
        (HEADER + "margin+,0,5\nmargin-,7,9\n", "'margin\\+' and 'margin-'"),
        (HEADER + "hook,0,5\nhook?,7,9\n", "'hook' and 'hook\\?'"),
        ('label,start_s,end_s,note\nhook,0,1,"\nhook,3,4,\nhook,6,7,"\n', "a.csv:2: a quote"),
        ('label,start_s,end_s,note\nhook,0,1,"two\nlines"\nhook,4,3,\n', "a.csv:4: "),
        ("image,hook\na/shot_1.png,1\nb/shot_1.png,0\n", "'video' column"),
    ],
)
def test_ambiguous_table_is_rejected(write, text, cause):
    with pytest.raises(sg.InputError, match=cause):
        read(write("a.csv", text))


@pytest.mark.parametrize(
    "text",
    [
        "label;start_s;end_s\nhook;0,5;2,250\n",
        "label,start_ms,end_ms\nhook,500,2250\n",
        "label,start,end\nhook,0.5,2.25\n",
        HEADER + "Hook,0.5,1.5\nhook ,1.5,2.25\n",
    ],
)
def test_unambiguous_units_and_spellings_are_read(write, text):
    assert read(write("a.csv", text), fps=25)[0].to_frame().hook.tolist() == [0, 1, 1]


def test_unitless_integers_with_fps_need_a_unit(write):
    path = write("a.csv", "label,start,end\nhook,0,50\n")
    with pytest.raises(sg.InputError, match="end_frame"):
        read(path, fps=25)
    assert len(read(path, fps=25, columns={"start": "start_frame", "end": "end_frame"})[0]) == 2


@pytest.mark.parametrize(("number_format", "step_count"), [("h:mm", 70), ("h:mm:ss", 4200)])
def test_excel_time_is_read_as_it_is_displayed(tmp_path, number_format, step_count):
    workbook = openpyxl.Workbook()
    workbook.active.append(["label", "start_s", "end_s"])
    workbook.active.append(["hook", 0, datetime.time(1, 10)])
    workbook.active["C2"].number_format = number_format
    workbook.save(tmp_path / "a.xlsx")
    assert len(read(tmp_path / "a.xlsx")[0]) == step_count


def test_operation_names_are_text(write):
    path = write("a.csv", "Video ID,label,start_s,end_s\n2.1,hook,0,1\n\n2.10,hook,0,2\n")
    assert [recording.name for recording in read(path)] == ["2.1", "2.10"]


@pytest.mark.parametrize(
    ("file_name", "expected"),
    [("c7.checks.csv", "c7"), ("left.tools.csv", "left"), ("2024.03.01.csv", "2024.03.01"), ("St.Mary.csv", "St.Mary")],
)
def test_operation_name_comes_from_the_file_name(write, file_name, expected):
    assert read(write(file_name, HEADER + "hook,0,1\n"))[0].name == expected


def test_reserved_column_is_a_label_if_the_graph_has_it(write):
    assert read(write("a.csv", "time_s,frame,image\n0,1,a.png\n1,0,b.png\n"))[0].to_frame().frame.tolist() == [1, 0]


def test_draft_keeps_signs_and_number_boundaries():
    table = pd.DataFrame({"label": ["N+", "N-", "step 1.2", "step 12"], "start_s": range(4), "end_s": range(1, 5)})
    (recording,) = sg.read(sg.draft_graph(table), table)
    assert recording.states.values.tolist() == [[row == column for column in range(4)] for row in range(4)]


def test_unsupported_table_is_rejected_unless_its_export_is_beside_it(write, tmp_path):
    write("a.csv", HEADER + "hook,0,1\n")
    write("a.ods", "")
    assert len(read(tmp_path)) == 1
    write("b.ods", "")
    with pytest.raises(sg.InputError, match=r"b\.ods"):
        read(tmp_path)


def test_wide_header_over_many_short_rows_is_rejected(write):
    with pytest.raises(sg.InputError, match="limit"):
        read(write("a.csv", "time_s," + ",".join(f"c{index}" for index in range(20_000)) + "\n" + "0\n" * 20_000))


@pytest.mark.parametrize(
    "content", [{"concepts": {"=k": ["a"]}}, {"concepts": {"k": ["a"]}, "rules": {"@r": {"when": "a"}}}]
)
def test_kind_and_rule_names_cannot_be_formulas(content):
    with pytest.raises(sg.InputError, match="cannot be a name"):
        sg.load_graph(content)


def test_irregular_rows_of_events_may_be_instants_or_starts(write):
    path = write("a.csv", "time_s,label\n0,hook\n2,margin\n3,hook\n")
    with pytest.raises(sg.InputError, match="--columns time_s=start_s"):
        read(path)
    (recording,) = read(path, columns={"time_s": "start_s"})
    assert (recording.to_frame().hook.tolist(), recording.is_complete) == ([1, 1, 0, 1], False)


@pytest.mark.parametrize(
    ("rows", "end_frames", "expected"),
    [
        ("hook,0,1\nmargin,2,3\n", None, [1, 1, 0, 0]),
        ("hook,0,1\nmargin,2,3\n", "excluded", [1, 0, 0]),
        ("hook,0,1\nmargin,1,3\n", None, [1, 0, 0]),
        ("hook,0,1\n", "included", [1, 1]),
    ],
)
def test_end_frame_is_included_if_the_next_row_starts_a_frame_later(write, rows, end_frames, expected):
    path = write("a.csv", "label,start_frame,end_frame\n" + rows)
    assert read(path, fps=1, end_frames=end_frames)[0].to_frame().hook.tolist() == expected


def test_id_columns_of_two_kinds_keep_their_classes_apart():
    table = pd.DataFrame({"start_s": [0, 1], "end_s": [1, 2], "phase_id": [0, 0], "part_id": [0, 1]})
    graph = {"concepts": {"phase": ["phase_0"], "part": ["part_0", "part_1"]}}
    (recording,) = sg.read(graph, table, options=sg.ReadOptions(label_columns=["phase_id", "part_id"]))
    assert recording.states.values.tolist() == [[1, 1, 0], [1, 0, 1]]


def test_class_of_another_operation_is_off_and_an_empty_cell_is_unknown(write):
    _, recording = read(write("a.csv", "video,time_s,phase\na,0,hook\nb,0,margin\nb,1,\nb,2,margin\n"))
    assert recording.to_frame().hook.fillna(-1).tolist() == [0, -1, 0]
