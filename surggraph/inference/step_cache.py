"""Caches the ONNX form of a run's live step. An entry is one file: the model's SHA-256, and then the model."""

import hashlib
import json
import logging
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from surggraph.inference.forecaster import Forecaster
from surggraph.vision.cache import get_cache_path, write_private_file

log = logging.getLogger(__name__)

_PACKAGES = ("surggraph", "torch", "torch-geometric", "onnx", "onnxscript", "onnxruntime")
_SOURCE_DIRECTORIES = ("datasets", "heads", "inference", "models", "nn")
_DIGEST_SIZE = hashlib.sha256().digest_size


def load_or_convert_step(forecaster: Forecaster, convert: Callable[[Forecaster], bytes]) -> bytes:
    """Return the cached result of `convert`. A corrupt entry is replaced, and an unusable cache is skipped."""
    if not _has_only_library_code(forecaster):
        return convert(forecaster)
    key = _compute_key(forecaster)
    if model := _read_entry(key):
        return model
    model = convert(forecaster)
    try:
        with write_private_file(_get_entry_path(key)) as temporary_path:
            temporary_path.write_bytes(hashlib.sha256(model).digest() + model)
    except OSError as error:
        log.warning("The live step is not cached (%s). Set SURGGRAPH_CACHE to a writable directory.", error)
    return model


def _has_only_library_code(forecaster: Forecaster) -> bool:
    """The key cannot cover a user's own modules."""
    packages = {type(module).__module__.partition(".")[0] for module in forecaster.network.modules()}
    return packages <= {"surggraph", "torch", "torch_geometric"}


def _compute_key(forecaster: Forecaster) -> str:
    metadata = forecaster.metadata
    model = [metadata.model, metadata.heads, metadata.model_config, metadata.task, forecaster.graph.to_yaml()]
    versions = [version(package) for package in _PACKAGES]
    return json.dumps([model, forecaster.hash_weights(), versions, _hash_source_files()], sort_keys=True)


def _hash_source_files() -> str:
    """An install from a Git URL can change the code without changing the version."""
    digest = hashlib.sha256()
    for name in _SOURCE_DIRECTORIES:
        for path in sorted((Path(__file__).parents[1] / name).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _get_entry_path(key: str) -> Path:
    return get_cache_path("live step", key).with_suffix(".step")


def _read_entry(key: str) -> bytes | None:
    try:
        content = _get_entry_path(key).read_bytes()
    except OSError:
        return None
    digest, model = content[:_DIGEST_SIZE], content[_DIGEST_SIZE:]
    return model if hashlib.sha256(model).digest() == digest else None
