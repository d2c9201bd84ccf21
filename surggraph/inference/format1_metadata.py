"""Reads the `run.json` of format 1, without torch. `format1` has the weights' migration."""

from typing import Any

from surggraph.data.fingerprints import OperationRegistry
from surggraph.datasets import Task
from surggraph.graph import KnowledgeGraph

_TASK_FIELDS = {
    "seen": "input_labels",
    "boxed": "box_classes",
    "events": "event_labels",
    "movers": "motion_classes",
    "sees_labels": "inputs_are_labels",
}


def migrate_metadata(document: dict[str, Any], graph: KnowledgeGraph) -> dict[str, Any]:
    """Return the content of `run.json` in the current format."""
    task_fields = {_TASK_FIELDS.get(key, key): value for key, value in document["task"].items()}
    task, expected = Task.from_dict(graph, task_fields), document["expected"]
    model, model_config = document["model"], dict(document["options"])
    has_onsets = model == "default" and bool(task.event_labels)
    if model == "default":
        model_config["evidence_s"] = document["recipe"]["evidence_s"]
        if (control := model_config.pop("graph")) != "given":
            model, model_config["hyperedges"] = "format1-control", control
    migrated = {
        "model": model,
        "heads": ["events"] * bool(task.event_labels)
        + ["onsets"] * has_onsets
        + ["motion"] * bool(task.motion_classes),
        "task": task_fields,
        "model_config": model_config,
        "training_config": document["recipe"],
        "input_schema": {
            "modalities": expected["contents"],
            "labels": expected["given"],
            "rate_hz": expected["rate_hz"],
        },
        # Format 1 recorded which labels the inputs gave, but not which the label files did.
        "label_vocabulary": {
            "labels": [name for name in expected["given"] if name in task.event_labels],
            "box_classes": task.box_classes if task.inputs_are_labels else task.motion_classes,
        },
        "vision": document["vision"] and document["vision"] | {"keep_frame_numbers": True, "allow_extra_weights": True},
        "operations": _hash_operation_names(document),
        "training_key": document["key"],
        "thresholds": document["calibration"]["thresholds"],
    }
    return document | migrated


def _hash_operation_names(document: dict[str, Any]) -> dict[str, Any]:
    split, registry = document["split"], OperationRegistry(document["key"])
    validation_subset = "train" if document["recipe"]["refit"] else "validation"
    name_hashes = {registry.hash_name(name): validation_subset for name in split["validation"]}
    name_hashes |= {registry.hash_name(name): "train" for name in split["train"]}
    return {"salt": registry.salt, "fingerprints": document["fingerprints"], "name_hashes": name_hashes}
