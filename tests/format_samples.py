"""Invented files in each format. All say the same: 'open' is on from 1 to 3 s, or 'hook' has a box at 1 and 2 s."""

import json

GRAPH = {"concepts": {"instrument": ["hook", "clip"], "phase": ["open", "close"]}}
BOX = (0.3, 0.4, 0.2, 0.4)  # in a frame of 200 × 100 pixels: from (40, 20) to (80, 60)
CVAT_TASK = (
    "<task><id>1</id><name>case</name><size>8</size><start_frame>0</start_frame><stop_frame>7</stop_frame>"
    "<original_size><width>200</width><height>100</height></original_size></task>"
)
YOLO_ROW = "0 0.3 0.4 0.2 0.4\n"


def format_cvat(body, meta=CVAT_TASK):
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<meta>{meta}</meta>\n{body}\n</annotations>'


def format_cvat_box(frame, outside=0, left=40):
    return f'<box frame="{frame}" outside="{outside}" xtl="{left}" ytl="20" xbr="{left + 40}" ybr="60"/>\n'


def build_task(*results, video="/data/upload/3/1f2e3d4c-case.mp4", key="annotations"):
    return {"id": 5, "data": {"video": video}, key: [{"result": list(results)}]}


def build_range(label, start, end):
    return {"type": "timelinelabels", "value": {"ranges": [{"start": start, "end": end}], "timelinelabels": [label]}}


def build_rectangle(*keyframes, fps=2):
    box = {"x": 20, "y": 20, "width": 20, "height": 40}
    sequence = [box | {"time": keyframe["frame"] / fps} | keyframe for keyframe in keyframes]
    return {"type": "videorectangle", "value": {"framesCount": 8, "labels": ["hook"], "sequence": sequence}}


def format_coco(image_names, image_fields=(), annotation_fields=(), **lists):
    size = {"width": 200, "height": 100}
    images = [{"id": index, "file_name": name} | size | dict(image_fields) for index, name in enumerate(image_names)]
    box = {"category_id": 1, "bbox": [40, 20, 40, 40]} | dict(annotation_fields)
    annotations = [box | {"image_id": index} for index in range(2)]
    return json.dumps({"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "hook"}]} | lists)


_TRACK_RECORD = {"instrument": 0, "tool_bbox": [0.2, 0.2, 0.2, 0.4], "intraoperative_track": 1, "phase": 2}
_PHASES = ["close", "open", "open", "close"]

# The name of each sample -> the format's title, the files, and the options that it needs.
STATE_SAMPLES = {
    "class_per_row": ("table", {"case.csv": "Time (s);Phase\n0;close\n1;open\n2;open\n3;close\n"}, {}),
    "class_per_line": ("table", {"case.txt": "\n".join(_PHASES)}, {"fps": 1}),
    "class_per_line_with_heading": ("table", {"case.txt": "\n".join(["Phase", *_PHASES * 2])}, {"fps": 1}),
    "ids_without_header": ("table", {"case.txt": "0 1\n2 0\n4 0\n6 1\n"}, {"fps": 2, "classes": ["open", "close"]}),
    "starts": ("table", {"case.csv": "start_ms,label\n0,close\n1000,open\n3000,close\n4000,\n"}, {}),
    "changes": ("table", {"case.csv": "time_s,phase\n0,close\n1,open\n3,close\n"}, {}),
    "included_ends": (
        "table",
        {"case.csv": "label,start_frame,end_frame\nclose,1,1\nopen,2,3\nclose,4,4\n"},
        {"fps": 1, "first_frame": 1},
    ),
    "several_columns": (
        "table",
        {"case.tsv": "start\tstop\tPhase\tTool\n0\t1\tclose\thook\n1\t3\topen\t\n3\t4\tclose\t\n"},
        {},
    ),
    "cvat_tags": (
        "CVAT",
        {"annotations.xml": format_cvat("".join(f'<tag frame="{frame}" label="open"/>\n' for frame in range(2, 6)))},
        {"fps": 2},
    ),
    "label_studio_timeline": (
        "Label Studio",
        {"export.json": json.dumps([build_task(build_range("open", 3, 6), build_range("close", 7, 8))])},
        {"fps": 2},
    ),
    "label_studio_minimal": (
        "Label Studio",
        {
            "export.json": json.dumps(
                [{"video": "case.mp4", "duration": 4, "spans": [build_range("open", 3, 6)["value"]]}]
            )
        },
        {"fps": 2},
    ),
    "boris_tabular": (
        "BORIS",
        {
            "events.csv": "Observation id,case,,\nTime offset (s),10.0,,\n,,,\nTime,Total length,Behavior,Status\n"
            "11.000,4.000,open,START\n13.000,4.000,open,STOP\n"
        },
        {},
    ),
    "boris_aggregated": (
        "BORIS",
        {
            "events.tsv": "Observation id\tMedia duration (s)\tBehavior\tStart (s)\tStop (s)\n"
            "case\t1.5;2.5\topen\t1.000\t3.000\n"
        },
        {},
    ),
    "cataract101": (
        "Cataract-101",
        {
            "annotations.csv": "VideoID;FrameNo;Phase\n7;0;2\n7;25;1\n7;75;2\n",
            "phases.csv": "Phase;Meaning\n1;Open\n2;Close\n",
            "videos.csv": "VideoID;Frames;FPS\n7;100;25\n",
        },
        {},
    ),
    "m2cai16": (
        "M2CAI16",
        {"workflow_video_01.txt": "Frame\tPhase\n" + "".join(f"{n}\t{_PHASES[n // 25]}\n" for n in range(100))},
        {},
    ),
    "multibypass140": (
        "MultiBypass140",
        {
            "P1.mp4.json": json.dumps(
                {
                    "phases": [{"label_name": "open", "start": 1000, "end": 3000}],
                    "steps": [{"label_name": "s1", "start": 0, "end": 4000}],
                }
            )
        },
        {},
    ),
    "ophnet": (
        "OphNet",
        {
            "OphNet2024_loca_challenge_phase.csv": "video_id,start,end,phase_id\nc1,1,3.2,0\nc1,3,3,1\nc1,3,4,1\n",
            "OphNet2024_surgery.csv": "video_id,surgery\nc1,4\n",
        },
        {"classes": ["open", "close"]},
    ),
    "sar_rarp50": (
        "SAR-RARP50",
        {
            "video_01/action_continuous.txt": "0,59,1\n60,120,0\n121,239,1\n",
            "video_01/action_discrete.txt": "0,1\n6,1\n",
        },
        {"classes": ["open", "close"]},
    ),
}
BOX_SAMPLES = {
    "cvat_track": (
        "CVAT",
        {
            "annotations.xml": format_cvat(
                f'<track id="0" label="hook">{format_cvat_box(2)}{format_cvat_box(4)}{format_cvat_box(5, 1)}</track>'
            )
        },
        {"fps": 2},
    ),
    "cvat_images": (
        "CVAT",
        {
            "annotations.xml": format_cvat(
                "".join(
                    f'<image id="{index}" name="case_{2 * index + 2}.png" width="200" height="100">'
                    '<polygon label="hook" points="40,20;80,30;60,60"/></image>\n'
                    for index in range(2)
                ),
                "<task><name>batch</name><size>2</size><mode>annotation</mode></task>",
            )
        },
        {"fps": 2},
    ),
    "cvat_coco": (
        "COCO",
        {"case/annotations/instances_default.json": format_coco(["frame_1.png", "frame_2.png"])},
        {"fps": 1},
    ),
    "cvat_mot": (
        "MOT",
        {"case/gt/gt.txt": "2,1,40,20,40,40,1,1,1\n3,1,40,20,40,40,1,1,1\n", "case/gt/labels.txt": "hook\n"},
        {"fps": 1, "frame_size": (200, 100)},
    ),
    "cvat_yolo": (
        "YOLO",
        {"case/obj.names": "hook\n", "case/train.txt": "data/obj_train_data/frame_000000.png\n"}
        | {f"case/obj_train_data/frame_00000{frame}.txt": YOLO_ROW for frame in (1, 2)},
        {"fps": 1},
    ),
    "yolo_data_set": (
        "YOLO",
        {"data.yaml": "names:\n  0: hook\n", "labels/train/case_1.txt": YOLO_ROW, "labels/val/case_2.txt": YOLO_ROW},
        {"fps": 1},
    ),
    "roboflow": (
        "YOLO",
        {"data.yaml": "names: ['hook']\n"}
        | {f"valid/labels/case_mp4-{n}_jpg.rf.0a1b.txt": "0 0.2 0.2 0.4 0.3 0.3 0.6 0.2 0.5\n" for n in (1, 2)},
        {"fps": 1},
    ),
    "label_studio_rectangle": (
        "Label Studio",
        {"export.json": json.dumps([build_task(build_rectangle({"frame": 3}, {"frame": 5, "enabled": False}))])},
        {},
    ),
    "cholectrack20": (
        "CholecTrack20",
        {
            "VID02/VID02.json": json.dumps(
                {
                    "video": {"width": 200, "height": 100},
                    "categories": {"tools": [{"id": 0, "name": "hook"}]},
                    "annotations": {"26": [_TRACK_RECORD], "51": [_TRACK_RECORD], "76": []},
                }
            )
        },
        {},
    ),
    "endoscapes": (
        "Endoscapes",
        {
            "train/annotation_coco_vid.json": format_coco(["9_25.jpg", "9_50.jpg"], {"ds": [1, 0.5, 0], "video_id": 9}),
            "all_metadata.csv": "vid,frame,C1\n9,25,1\n",
            "train_vids.txt": "9\n",
        },
        {},
    ),
    "psi_ava": (
        "PSI-AVA",
        {
            "val_coco_anns.json": format_coco(
                ["CASE001/00001.jpg", "CASE001/00002.jpg"],
                annotation_fields={"phase": 0, "actions": [1]},
                phase_categories=[{"id": 0, "name": "open"}, {"id": 1, "name": "idle"}],
                action_categories=[{"id": 1, "name": "idle"}],
            )
        },
        {},
    ),
    "socal": (
        "SOCAL",
        {
            "socal.csv": "S1T1_frame_01.jpeg,40,20,80,60,hook\nS1T1_frame_02.jpeg,40,20,80,60,hook\n"
            "S1T1_frame_03.jpeg,NA,NA,NA,NA,NA\nS2T1_frame_01.jpeg,4,2,8,6,hook\n",
            "socal_trial_outcomes.csv": "trial_id,trial_video_width,trial_video_height\nS1T1,200,100\nS2T1,NA,NA\n",
        },
        {},
    ),
    "sospine": (
        "SOSpine",
        {
            "sospine_bbox.csv": "trial_frame,x1,y1,x2,y2,label\n"
            + "".join(f"S1A1_frame_0{n}.jpeg,384,216,768,648,hook\n" for n in (1, 2))
        },
        {},
    ),
}
SAMPLES = STATE_SAMPLES | BOX_SAMPLES
