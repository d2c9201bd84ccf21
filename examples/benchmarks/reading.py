"""Time each label reader on invented operations of one hour: reading.py [HOURS ...]

Boxes are at 1 Hz, two in each frame. Phases change every 30 s, and one-phase-per-row files have 25 rows a second.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import surggraph as sg

SECONDS = range(3600)
SPANS = [(f"phase{index % 7}", 30 * index, 30 * index + 30) for index in range(120)]
TOOLS = ("hook", "grasper")
GRAPH = {"concepts": {"instrument": list(TOOLS), "phase": [f"phase{index}" for index in range(7)]}}


def build_phase_rows(name):
    rows = (f"{frame}\t{label}\n" for label, start, end in SPANS for frame in range(25 * start, 25 * end))
    return {f"workflow_video_{name}.txt": "Frame\tPhase\n" + "".join(rows)}


def build_boris(name):
    edges = (f"{name},{label},START,{start}\n{name},{label},STOP,{end}\n" for label, start, end in SPANS)
    return {f"{name}.csv": "Observation id,Behavior,Behavior type,Time\n" + "".join(edges)}


def build_cvat(name):
    boxes = "".join(f'<box frame="{frame}" outside="0" xtl="1" ytl="2" xbr="30" ybr="40"/>\n' for frame in SECONDS)
    tracks = "".join(f'<track label="{tool}">{boxes}</track>' for tool in TOOLS)
    meta = "<size>3600</size><original_size><width>100</width><height>100</height></original_size>"
    return {f"{name}.xml": f"<annotations><meta><task>{meta}</task></meta>{tracks}</annotations>"}


def build_label_studio(name):
    sequence = [{"frame": frame + 1, "x": 1, "y": 2, "width": 30, "height": 40} for frame in SECONDS]
    values = [{"labels": [tool], "sequence": sequence} for tool in TOOLS]
    values += [{"timelinelabels": [label], "ranges": [{"start": start + 1, "end": end}]} for label, start, end in SPANS]
    task = {"data": {"video": f"{name}.mp4"}, "annotations": [{"result": [{"value": value} for value in values]}]}
    return {f"{name}.json": json.dumps([task])}


def build_coco(name):
    images = [{"id": frame, "file_name": f"{name}_{frame}.png", "width": 100, "height": 100} for frame in SECONDS]
    boxes = [{"image_id": frame, "category_id": tool, "bbox": [1, 2, 30, 40]} for frame in SECONDS for tool in TOOLS]
    categories = [{"id": tool, "name": tool} for tool in TOOLS]
    return {f"{name}.json": json.dumps({"images": images, "annotations": boxes, "categories": categories})}


def build_yolo(name):
    return {f"{name}_{frame + 1}.txt": "0 0.5 0.5 0.1 0.1\n1 0.2 0.2 0.1 0.1\n" for frame in SECONDS}


FORMATS = {
    "phase per row": (build_phase_rows, {}),
    "BORIS": (build_boris, {}),
    "CVAT": (build_cvat, {"fps": 1}),
    "Label Studio": (build_label_studio, {"fps": 1}),
    "COCO": (build_coco, {"fps": 1}),
    "YOLO": (build_yolo, {"fps": 1, "classes": TOOLS}),
}

if __name__ == "__main__":
    graph = sg.load_graph(GRAPH)
    for format_name, (build_files, options) in FORMATS.items():
        for hours in map(int, sys.argv[1:] or (10, 100)):
            with tempfile.TemporaryDirectory() as directory:
                for number in range(hours):
                    for file_name, text in build_files(f"{number:03}").items():
                        Path(directory, file_name).write_text(text)
                start_s = time.process_time()
                sg.read(graph, directory, options=sg.ReadOptions(**options))
                print(f"{format_name}, {hours} h: {time.process_time() - start_s:.2f} s of CPU", flush=True)
