"""Loads a local checkpoint into a timm model: either every tensor of the model, or none."""

import logging
import re
import sys
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from surggraph.errors import InputError, format_names

log = logging.getLogger(__name__)

type StateDict = dict[str, Tensor]

_MAX_DEPTH = 8  # of nested dictionaries; VISSL has 5
# Self-supervised training saves two networks. DINO publishes its teacher, and the other methods their online encoder.
_SECONDARY_NETWORK = re.compile(r"student|(?<![a-z])ema(?![a-z])|momentum|encoder_k|target")
_PATCH_WEIGHT = "patch_embed.proj.weight"


@dataclass(frozen=True)
class _Candidate:
    """The checkpoint's tensors under one key prefix, compared with the model's."""

    prefix: str
    tensors: StateDict
    missing: list[str]
    mismatched: list[str]
    """Descriptions of the tensors whose shapes differ."""

    @property
    def error_count(self) -> int:
        return len(self.missing) + len(self.mismatched)


def load_weights(model: Any, path: Path, model_name: str, allow_extra: bool = False) -> None:
    """Load the checkpoint at `path`, under whichever wrappers and key prefix fit `model`.

    Raises `InputError` if a tensor is missing or has another shape. So does a layer of the backbone that `model`
    lacks, or another patch size, unless `allow_extra`. Unused heads and decoders are logged.
    """
    tensors = dict(_flatten(_read_checkpoint(path)))
    if not tensors:
        raise InputError(f"{path}: it holds no state dict. Save `model.state_dict()`, not the model itself.")
    expected = model.state_dict()
    candidates = [
        _compare(prefix, variant, expected)
        for prefix, group in _group_by_prefix(tensors, len(expected) // 2).items()
        for variant in _convert_layouts(group, model, allow_extra)
    ]
    best = _select_candidate(candidates, expected, path)

    unused = [key for key in best.tensors if key not in expected]
    extra = [] if allow_extra else [key for key in unused if _is_backbone_key(key, model)]
    problems = {"missing": best.missing, "of another shape": best.mismatched, "not in the model": extra}
    if any(problems.values()):
        if len(best.missing) > len(expected) // 2:
            problems["not in the model"] = [best.prefix + key for key in unused]
        lines = [f"\n  {len(keys)} {kind}: {format_names(keys, 3)}" for kind, keys in problems.items() if keys]
        raise InputError(
            f"{path}: its tensors do not fit {model_name!r}, so none was loaded. "
            f"Give the checkpoint's architecture with --backbone.{''.join(lines)}"
        )
    weights = {key: tensor for key, tensor in best.tensors.items() if key in expected}
    if invalid := [key for key, tensor in weights.items() if not tensor.isfinite().all()]:
        raise InputError(f"{path}: {format_names(invalid, 3)} hold NaN or infinity. Give an earlier checkpoint.")
    model.load_state_dict(weights)
    log.info("%s: loaded all %d tensors of %s from '%s*'.", path.name, len(weights), model_name, best.prefix)
    if unused:
        modules = format_names(dict.fromkeys(key.partition(".")[0] for key in unused))
        log.warning(
            "%s: %d tensors are not part of %s and are unused: %s.", path.name, len(unused), model_name, modules
        )


class _Placeholder:
    """Replaces each class or function that a checkpoint names beside its tensors, so that none is imported or run."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def _read_checkpoint(path: Path) -> object:
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        # Training scripts also save their arguments and scores, as argparse, pathlib or NumPy objects.
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else []
        with torch.serialization.safe_globals([(_Placeholder, name) for name in names]):
            return torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # Unpickling raises many kinds.
        raise InputError(
            f"{path}: not a complete checkpoint that loads without running code ({type(error).__name__}). "
            "Copy it again, or save its state dict as safetensors."
        ) from None


def _flatten(content: object, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, Tensor]]:
    """Yield the tensors of nested dictionaries, so that a wrapper such as {'teacher': ...} becomes a key prefix."""
    if isinstance(content, Tensor) and keys:
        yield ".".join(keys), content
    elif isinstance(content, Mapping) and len(keys) < _MAX_DEPTH:
        for key, value in content.items():
            if isinstance(key, str):  # An optimizer's state has integer keys.
                yield from _flatten(value, (*keys, key))


def _group_by_prefix(tensors: StateDict, min_count: int) -> dict[str, StateDict]:
    """Return the tensors under '', and under each prefix that has at least `min_count`, with the prefix removed."""
    groups: dict[str, StateDict] = defaultdict(dict)
    for key, tensor in tensors.items():
        for dot in re.finditer(r"\.", key):
            groups[key[: dot.end()]][key[dot.end() :]] = tensor
    return {"": tensors} | {prefix: group for prefix, group in groups.items() if len(group) >= min_count}


def _convert_layouts(tensors: StateDict, model: Any, allow_patch_resampling: bool) -> list[StateDict]:
    """Return `tensors` as they are, and as timm converts the original authors' key names and image size."""
    layouts = [tensors]
    # DINOv2's training code nests its blocks in chunks: blocks.1.3 is block 3.
    unchunked = {
        re.sub(r"^blocks\.\d+\.(?=\d+\.norm|\d+\.attn|\d+\.ls|\d+\.mlp)", "blocks.", k): v for k, v in tensors.items()
    }
    if convert := getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None):
        with suppress(Exception):  # The converters assume their own layout, and most prefixes do not have it.
            converted = convert(unchunked, model)
            if not allow_patch_resampling and _PATCH_WEIGHT in tensors and tensors[_PATCH_WEIGHT].ndim == 4:
                converted[_PATCH_WEIGHT] = tensors[_PATCH_WEIGHT]
            layouts.append(converted)
    return layouts


def _compare(prefix: str, tensors: StateDict, expected: StateDict) -> _Candidate:
    missing = [key for key in expected if key not in tensors and not key.endswith("num_batches_tracked")]
    mismatched = [
        f"{key} is {list(tensors[key].shape)} for {list(tensor.shape)}"
        for key, tensor in expected.items()
        if key in tensors and tensors[key].shape != tensor.shape
    ]
    return _Candidate(prefix, tensors, missing, mismatched)


def _select_candidate(candidates: list[_Candidate], expected: StateDict, path: Path) -> _Candidate:
    """Return the best fit. Raise `InputError` if several different networks fit."""

    def get_rank(candidate: _Candidate) -> tuple[int, int, bool]:
        return candidate.error_count, len(candidate.missing), bool(_SECONDARY_NETWORK.search(candidate.prefix))

    best = min(candidates, key=get_rank)
    if best.error_count:
        return best
    keys = [key for key in expected if not key.endswith("num_batches_tracked")]
    for other in candidates:
        is_tied = get_rank(other) == get_rank(best) and other.prefix != best.prefix
        if is_tied and not all(torch.equal(best.tensors[key], other.tensors[key]) for key in keys):
            raise InputError(
                f"{path}: it holds different networks under {best.prefix!r} and {other.prefix!r}. "
                "Save the one to use in a file of its own."
            )
    return best


def _is_backbone_key(key: str, model: Any) -> bool:
    """Return whether `key` belongs to a part that the architecture has, other than its classifier."""
    module = key.partition(".")[0]
    classifiers = model.pretrained_cfg.get("classifier") or "head"
    classifier_names = [classifiers] if isinstance(classifiers, str) else classifiers
    return hasattr(model, module) and module not in {name.partition(".")[0] for name in classifier_names}
