"""The public data sets' layouts, on invented rows."""

import json

import pandas as pd
import pytest

import surggraph as sg


def frame_row(triplet, phase):
    return [triplet, *[-1] * 13, phase]


def test_cholect50_and_cholect45_agree(write, tmp_path):
    annotations = {"2": [frame_row(0, 1), frame_row(0, 1)], "0": [frame_row(-1, 0)], "1": [frame_row(2, 0)]}
    write("t50/labels/VID07.json", json.dumps({"annotations": annotations}))
    rows = [[frame, *(int(n == on) for n in range(100))] for frame, on in enumerate([-1, 2, 0])]
    write("t45/triplet/VID07.txt", "\n".join(",".join(map(str, row)) for row in rows))
    fifty, forty_five = (sg.read("cholect50", tmp_path / name)[0].to_frame() for name in ("t50", "t45"))
    pd.testing.assert_frame_equal(fifty, forty_five)
    assert fifty.omentum.tolist() == [0, 1, 0]
    assert sg.read("cholecystectomy", tmp_path / "t50")[0].to_frame().preparation.tolist() == [1, 1, 0]


def test_truncated_cholect50_file_is_named(write):
    with pytest.raises(sg.InputError, match=r"VID07.json:1: .*complete"):
        sg.read("cholect50", write("labels/VID07.json", '{"annotations": {"0": [[1,'))


def test_cholec80_joins_the_cvs_spreadsheet_by_operation_and_time(write, tmp_path):
    phases = "".join(f"{n}\t{'Preparation' if n < 60 else 'ClippingCutting'}\n" for n in range(125))
    write("c80/phase_annotations/video03-phase.txt", "Frame\tPhase\n" + phases)
    write("c80/tool_annotations/video03-tool.txt", "Frame\tGrasper\tSpecimenBag\n0\t1\t0\n25\t0\t1\n")
    header = "video,initial_minute,initial_second,final_minute,final_second"
    write("cvs/cholec80-CVS.csv", f"{header},two_structures,cystic_plate,hepatocystic_triangle\n3,0,1,0,2,2,1,2\n")
    (recording,) = sg.read("cholecystectomy", [tmp_path / "c80", tmp_path / "cvs"])
    table = recording.to_frame()
    assert table.clipping_cutting.tolist() == [0, 0, 0, 1, 1]
    assert table.specimen_bag.fillna(-1).tolist() == [0, 1, -1, -1, -1]
    assert table.cvs.tolist() == [0, 1, 1, 1, 1]


def test_pitvis(write, tmp_path):
    header = "int_video,int_time,int_step,int_instrument1,int_instrument2\n"
    write("annotations_01.csv", header + "1,0,-1,-1,-2\n1,1,5,16,8\n1,2,5,0,-2\n")
    table = sg.read("pituitary", tmp_path)[0].to_frame()
    assert table[["sellotomy", "suction", "kerrisons"]].T.values.tolist() == [[0, 1, 1], [0, 1, 0], [0, 1, 0]]


def test_cvs_spreadsheet_alone_ends_with_its_last_row(tmp_path):
    columns = "video initial_minute initial_second final_minute final_second two_structures cystic_plate"
    table = pd.DataFrame([[3, 0, 1, 0, 2, 2, 1, 2]], columns=[*columns.split(), "hepatocystic_triangle"])
    table.to_excel(tmp_path / "surgeons_annotations.xlsx", index=False)
    (recording,) = sg.read("cvs", tmp_path)
    assert (recording.to_frame().cvs.tolist(), recording.is_complete) == ([0, 1, 1], False)


def test_sar_rarp50_directories_of_one_operation_are_parts(write, tmp_path):
    for number in (1, 2):
        write(f"video_11_{number}/action_continuous.txt", "0,59,0\n60,119,1\n")
    (recording,) = sg.read({"concepts": {"step": ["a", "b"]}}, tmp_path, options=sg.ReadOptions(classes=["a", "b"]))
    assert (recording.name, recording.to_frame().b.tolist()) == ("video_11", [0, 1, 0, 1])


def test_endoscapes_criteria_are_known_at_rated_frames_only(write):
    images = [
        {"id": n, "file_name": f"9_{25 * n}.jpg", "width": 8, "height": 4, "ds": [0, 1, 0], "is_ds_keyframe": n != 1}
        for n in range(3)
    ]
    path = write("annotation_ds_coco.json", json.dumps({"images": images, "annotations": [], "categories": []}))
    assert sg.read("cvs", path)[0].to_frame().cvs_hepatocystic_triangle.fillna(-1).tolist() == [1, -1, 1]


@pytest.mark.parametrize(
    ("text", "options", "label"),
    [
        ("0\t0\n25\t2\n", {}, "clipping_cutting"),
        ("0\t0\n10\t1\n", {"fps": 10, "classes": ["preparation", "hook"]}, "hook"),
        ("Frame\tPhase\n0\tPreparation\n25\thook\n50\thook\n", {}, "hook"),
    ],
)
def test_phase_files_in_the_layout_of_cholec80(write, text, options, label):
    (recording,) = sg.read("cholecystectomy", write("video07-phase.txt", text), options=sg.ReadOptions(**options))
    assert recording.to_frame()[label].tolist()[:2] == [0, 1]
