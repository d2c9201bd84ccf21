"""The run directory: `run.json`, `graph.yaml`, `weights.safetensors`, and any detector or backbone file it needs."""

import hashlib
import json
import shutil
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter, ValidationError

from surggraph.data.fingerprints import OperationRegistry
from surggraph.datasets import Task
from surggraph.errors import InputError
from surggraph.files import hash_file, read_json, write_atomically
from surggraph.graph import KnowledgeGraph, load_graph
from surggraph.inference.format1_metadata import migrate_metadata
from surggraph.vision import Vision

if TYPE_CHECKING:
    from torch import Tensor

FORMAT = 2
_REMEDY = "Restore the directory from a copy, or train again."


@dataclass(frozen=True)
class InputSchema:
    """What the inputs were like in training."""

    modalities: tuple[str, ...]
    """Those of 'states', 'boxes' and 'features' that every operation had."""
    labels: tuple[str, ...]
    """The labels that the sources gave, as opposed to derived ones."""
    rate_hz: float
    """The rate of the slowest source."""


@dataclass(frozen=True)
class Vocabulary:
    """The labels and box classes that the label files gave in training."""

    labels: tuple[str, ...]
    box_classes: tuple[str, ...]


@dataclass(frozen=True)
class RunMetadata:
    """Everything about a trained model but its graph and its weights. It holds no operation names."""

    model: str
    """A built-in model's name, or the name of a custom class."""
    heads: tuple[str, ...]
    task: dict[str, Any]
    model_config: dict[str, Any]
    training_config: dict[str, Any]
    seed: int
    input_schema: InputSchema
    label_vocabulary: Vocabulary
    vision: Vision | None
    data: str
    """Whether the training data was real or simulated."""
    operations: OperationRegistry
    custom_heads: tuple[str, ...] = ()
    """Those of `heads` whose classes the user must pass to load the run."""
    has_workflow_stage: bool = False
    read_options: dict[str, Any] = field(default_factory=dict)
    """The `ReadOptions` that were given in training. They apply to later inputs too."""
    training_key: str = ""
    """A hash of everything that determined the training."""
    history: list[dict[str, float]] = field(default_factory=list)
    thresholds: dict[str, float] = field(default_factory=dict)
    """The probability above which each rule warns."""


@dataclass(frozen=True)
class StoredRun:
    """A run directory whose checksums have been verified. Only `load_weights` imports torch."""

    directory: Path
    metadata: RunMetadata
    task: Task
    document: dict[str, Any]
    """`run.json` as it is stored."""

    @property
    def run_id(self) -> str:
        return compute_run_id(self.metadata.training_key, self.document["sha256"]["weights.safetensors"])

    def load_weights(self) -> dict[str, Tensor]:
        from safetensors.torch import load_file

        from surggraph.inference.format1 import migrate_weights

        weights = load_file(self.directory / "weights.safetensors")
        return migrate_weights(weights, self.document, self.task) if self.document["format"] == 1 else weights


def compute_run_id(training_key: str, content_digest: str) -> str:
    return hashlib.sha256(f"{training_key} {content_digest}".encode()).hexdigest()[:16]


def serialize_weights(weights: dict[str, Tensor]) -> bytes:
    from safetensors.torch import save

    return save({name: tensor.cpu().contiguous().clone() for name, tensor in weights.items()})


def check_run_directory(directory: Path, overwrite: bool) -> None:
    """Raise `InputError` unless a run may be written to `directory`."""
    is_run = (directory / "run.json").is_file()
    is_occupied = directory.exists() and (not directory.is_dir() or any(directory.iterdir()))
    if is_occupied and not (is_run and overwrite):
        remedy = "Choose another --out, or add --overwrite." if is_run else "It is not a run, so choose another --out."
        raise InputError(f"{directory} already exists. {remedy}")


def save_run(
    directory: Path, metadata: RunMetadata, graph: KnowledgeGraph, weights: dict[str, Tensor], overwrite: bool
) -> None:
    directory = directory.expanduser().resolve()
    check_run_directory(directory, overwrite)
    replaced_directory = directory.with_name(f".{directory.name}.replaced")
    with write_atomically(directory) as new_directory:
        new_directory.mkdir()
        (new_directory / "graph.yaml").write_text(graph.to_yaml(), encoding="utf-8")
        (new_directory / "weights.safetensors").write_bytes(serialize_weights(weights))
        metadata = replace(metadata, vision=metadata.vision and metadata.vision.copy_files_to(new_directory))
        digests = {path.name: hash_file(path) for path in sorted(new_directory.iterdir())}
        header = {"format": FORMAT, "surggraph": version("surggraph"), "sha256": digests}
        document = header | TypeAdapter(RunMetadata).dump_python(metadata, mode="json")
        (new_directory / "run.json").write_text(json.dumps(document, indent=1), encoding="utf-8")
        check_run_directory(directory, overwrite)
        if directory.exists():
            shutil.rmtree(replaced_directory, ignore_errors=True)
            directory.rename(replaced_directory)
    if replaced_directory.exists():
        _restore_user_files(replaced_directory, directory)


def _restore_user_files(replaced_directory: Path, directory: Path) -> None:
    """Keep what the user stored in the replaced run, such as notes."""
    for entry in replaced_directory.iterdir():
        is_model_file = entry.stem in ("detector", "backbone") and entry.suffix in (".pt", ".pth", ".safetensors")
        if not (directory / entry.name).exists() and not is_model_file:
            entry.rename(directory / entry.name)
    shutil.rmtree(replaced_directory)


def load_run(directory: Path) -> tuple[RunMetadata, KnowledgeGraph, dict[str, Tensor]]:
    run = open_run(directory)
    return run.metadata, run.task.graph, run.load_weights()


def open_run(directory: Path) -> StoredRun:
    path = directory / "run.json"
    if not path.is_file():
        raise InputError(f"{directory}: not a run directory (it has no run.json). Make one with 'surggraph train'.")
    document = read_json(path)
    try:
        if document["format"] > FORMAT:
            raise InputError(f"{path}: it has format {document['format']}; upgrade surggraph to read it.")
        _verify_checksums(directory, dict(document["sha256"]))
        graph = load_graph(directory / "graph.yaml")
        fields = migrate_metadata(document, graph) if document["format"] == 1 else document
        metadata = TypeAdapter(RunMetadata).validate_python(fields)
        task = Task.from_dict(graph, metadata.task)
    except (KeyError, TypeError, ValidationError) as error:
        raise InputError(f"{path}: it is damaged ({str(error).splitlines()[0]}). {_REMEDY}") from None
    metadata = replace(metadata, vision=metadata.vision and metadata.vision.resolve_files_in(directory))
    return StoredRun(directory, metadata, task, document)


def _verify_checksums(directory: Path, digests: dict[str, str]) -> None:
    for name in {"graph.yaml", "weights.safetensors", *digests}:
        path = directory / Path(name).name
        if not path.is_file() or hash_file(path) != digests.get(name):
            raise InputError(f"{path}: it is missing, or has changed since training. {_REMEDY}")
