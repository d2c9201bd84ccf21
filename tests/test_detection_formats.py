"""Ultralytics, MOT and COCO files mean what their formats say."""

import json

import numpy as np
import pytest

import surggraph as sg

GRAPH = {"concepts": {"instrument": ["hook", "clip"]}}
ROW = "0 0.5 0.5 0.1 0.1"
SEQUENCE_INFO = "[Sequence]\nframeRate=2\nseqLength=8\nimWidth=100\nimHeight=100\n"


def read(path, **options):
    (recording,) = sg.read(GRAPH, path, options=sg.ReadOptions(**{"fps": 1, "classes": ["hook"]} | options))
    return recording


def test_ultralytics_sequence_starts_at_frame_one_and_includes_empty_files(write, tmp_path):
    write("case_3.txt", ROW)
    write("case_6.txt", "")
    recording = read(tmp_path)
    assert (recording.times_s.tolist(), recording.boxes.step.tolist()) == (list(range(6)), [2])
    assert recording.observed_mask.all()


def test_ultralytics_frame_stride(write, tmp_path):
    write("case_2.txt", ROW)
    assert read(tmp_path, fps=10, frame_stride=5).boxes_to_frame().time_s.tolist() == [0.9]


def test_image_names_keep_their_numbers_and_unlisted_frames_are_unknown(write, tmp_path):
    for frame in (25, 50, 100):
        write(f"case_{frame:06}.txt", ROW)
    recording = read(tmp_path, fps=25)
    assert recording.boxes_to_frame().time_s.tolist() == [1, 2, 4]
    assert recording.observed_mask.tolist() == [True, True, False, True]


def test_sixth_value_is_a_track_if_it_is_whole(write, tmp_path):
    write("case_1.txt", f"{ROW} 1\n{ROW} 2\n{ROW}\n")
    assert read(tmp_path).boxes.track.tolist() == [1, 2, 3]


def test_mot_length_flags_and_track_zero(write, tmp_path):
    write("case/seqinfo.ini", SEQUENCE_INFO)
    write("case/gt/gt.txt", "3,0,10,10,20,20,1,1,1\n3,-1,50,50,40,40,1,1,1\n4,5,10,10,20,20,0,1,1\n")
    recording = read(tmp_path)
    assert len(recording) == 8
    assert recording.boxes_to_frame()[["time_s", "track"]].to_numpy().tolist() == [[1, 0], [1, 1]]
    assert "1 boxes have the flag 0" in str(sg.summarize([recording]))


def test_mot_world_coordinates_are_not_classes(write, tmp_path):
    write("case/seqinfo.ini", SEQUENCE_INFO)
    write("case/gt/gt.txt", "1,1,10,10,20,20,1,4.48,5.5,0\n")
    assert read(tmp_path).boxes_to_frame().label.tolist() == ["hook"]


def test_mot_frame_past_the_sequence_length_is_rejected(write, tmp_path):
    write("case/seqinfo.ini", SEQUENCE_INFO)
    write("case/gt/gt.txt", "9,1,10,10,20,20,1,1,1\n")
    with pytest.raises(sg.InputError, match=r"gt\.txt:1: .*seqLength"):
        read(tmp_path)


def write_coco(write, images, annotations):
    images = [{"id": index, "width": 100, "height": 100} | image for index, image in enumerate(images)]
    annotations = [{"image_id": 0, "category_id": 1, "bbox": [40, 45, 20, 10]} | box for box in annotations]
    document = {"categories": [{"id": 1, "name": "hook"}], "images": images, "annotations": annotations}
    return write("case.json", json.dumps(document))


def test_coco_rotation_crowd_and_track_zero(write):
    annotations = [{"attributes": {"rotation": 90, "track_id": 0}}, {"iscrowd": 1, "track_id": 7}, {}]
    boxes = read(write_coco(write, [{"file_name": "frame_0.png"}], annotations)).boxes
    np.testing.assert_allclose(boxes.xywh, [[0.5, 0.5, 0.1, 0.2], [0.5, 0.5, 0.2, 0.1]], atol=1e-6)


def test_coco_frame_id_that_only_enumerates_images_is_not_a_time(write):
    images = [{"file_name": f"9_{25 * (index + 4)}.jpg", "video_id": 9, "frame_id": index} for index in range(3)]
    assert read(write_coco(write, images, [{}]), fps=25).times_s.tolist() == [4, 5, 6]


def test_roboflow_split_with_augmented_copies_is_not_used(write, tmp_path):
    for name, row in (("1_jpg.rf.aa", ROW), ("1_jpg.rf.bb", "0 0.2 0.5 0.1 0.1"), ("2_jpg.rf.cc", ROW)):
        write(f"train/labels/case_mp4-{name}.txt", row)
    write("data.yaml", "names: [hook]")
    with pytest.raises(sg.InputError, match="without augmentation"):
        read(tmp_path)
    write("valid/labels/case_mp4-3_jpg.rf.dd.txt", ROW)
    recording = read(tmp_path)
    assert recording.boxes_to_frame().time_s.tolist() == [3]
    assert "3 files" in recording.provenance.notes[0]


def test_keypoints_are_not_taken_for_an_outline(write, tmp_path):
    path = write("labels/train/case_01.txt", f"{ROW} 0.9 0.9 0.8 0.8")
    with pytest.raises(sg.InputError, match=r"case_01\.txt:1: .*data\.yaml"):
        read(path)
    write("data.yaml", "names: [hook]\nkpt_shape: [2, 2]")
    np.testing.assert_allclose(read(path).boxes.xywh, [[0.5, 0.5, 0.1, 0.1]])


def test_box_table_can_mark_frames_as_not_annotated(write):
    rows = "0,,,,,,0\n1,hook,.5,.5,.1,.1,1\n2,clip,,,,,1\n4,,,,,,0\n"
    recording = read(write("case.csv", "time_s,label,cx,cy,w,h,annotated\n" + rows))
    assert (recording.box_classes, recording.observed_mask.tolist()) == (("hook", "clip"), [0, 1, 1, 0, 0])


def test_yolo_files_with_many_rows_or_a_byte_order_mark_are_read_whole(write):
    rows = [f"0 0.5 0.5 0.1 0.1 0.9{'0' * 60} {track}\r\n" for track in range(1, 251)]
    write("labels/case_1.txt", "".join(rows))
    directory = write("labels/case_2.txt", "\ufeff" + rows[0]).parent
    (recording,) = sg.read("cholect50", directory, options=sg.ReadOptions(fps=1, classes=["grasper"]))
    assert recording.boxes.step.tolist() == [0] * 250 + [1]
