"""Run an exported live step with no torch and no surggraph: onnx_step.py STEP.onnx LABEL ...

Make the file with `surggraph export RUN --out STEP.onnx`, from a run trained on states. The labels named here
are on for ten steps, and the others off.
"""

import json
import os
import sys

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it when it is imported.
import onnxruntime

if len(sys.argv) < 2:
    sys.exit(__doc__)
session = onnxruntime.InferenceSession(sys.argv[1])
about = json.loads(session.get_modelmeta().custom_metadata_map["surggraph"])

feed = {x.name: np.zeros(x.shape, bool if x.type == "tensor(bool)" else np.float32) for x in session.get_inputs()}
feed["states"][0, :, 0] = np.isin(about["states"], sys.argv[2:])
feed["known"][:] = True
for _ in range(10):
    outputs = dict(zip([x.name for x in session.get_outputs()], session.run(None, feed), strict=True))
    feed |= {name.removeprefix("next_"): value for name, value in outputs.items() if name.startswith("next_")}

chances = outputs["events"][0, :, 0, -1]
for position in np.argsort(-chances)[:5]:
    print(f"in {about['event_horizons_s'][-1]:g} s: {chances[position]:.3f} {about['events'][position]}")
