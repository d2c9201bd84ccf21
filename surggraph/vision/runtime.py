"""Runs a frozen network on arrays: with ONNX Runtime on a CPU, where that is faster, and with torch on a GPU.

This is the only module that imports ONNX Runtime.
"""

import logging
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from surggraph.data.arrays import Array
from surggraph.files import hash_file
from surggraph.vision.cache import get_cache_path, lock_entry, write_private_file
from surggraph.vision.concurrency import is_pool_thread

log = logging.getLogger(__name__)

_BATCH_PIXELS = 250_000  # On a CPU, a larger batch is no faster, and leaves cores idle at the end of a video.
_MAX_BATCH_SIZE = 128
_GPU_BYTES_PER_PIXEL = 2000  # ten times the activations of ViT-L or ResNet-50, which leaves room for other processes


def _disable_telemetry() -> None:
    """ONNX Runtime starts its uploader when it is imported, and only this variable prevents that."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@contextmanager
def _suppress_diagnostics() -> Iterator[None]:
    """The exporter and the quantizer log many warnings that users cannot act on."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous_level)


def convert_to_onnx(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    output_names: Sequence[str] | None = None,
    dynamic_batch: bool = False,
) -> Any:
    """Return `module` as an `onnx.ModelProto`, without the exporter's notes on this machine's source files."""
    _disable_telemetry()  # The exporter may import ONNX Runtime.
    shapes = [{0: torch.export.Dim.DYNAMIC} for _ in inputs] if dynamic_batch else None
    with _suppress_diagnostics(), torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=output_names,
            dynamic_shapes=shapes,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]
    return model


def open_session(model: Path | bytes, thread_count: int) -> Any:
    _disable_telemetry()
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for Windows, whose backend ignores the variable
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = thread_count, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # The decoder needs the cores too.
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class NetworkRunner:
    """Calls a network on a batch of images, from any thread. Its ONNX form is built once per image size, and cached.

    Args:
        int8: run on the CPU with 8-bit weights, whatever `device` is.
        float16: use mixed precision on a CUDA device.
    """

    def __init__(
        self, build_module: Callable[[], nn.Module], key: str, device: str, int8: bool = False, float16: bool = False
    ) -> None:
        self.build_module, self.key, self.int8 = build_module, key, int8
        self.device = torch.device("cpu" if int8 else device)
        self.uses_onnx, self.float16 = self.device.type == "cpu", float16 and self.device.type == "cuda"
        self._core_count = torch.get_num_threads()
        self._module: nn.Module | None = None
        self._sessions: dict[tuple[int, ...], Any] = {}
        self._lock = threading.Lock()

    @property
    def thread_count(self) -> int:
        """How many calls should run at once. On a GPU, one batch is transferred while another is computed."""
        return {"cpu": self._core_count, "cuda": 2}.get(self.device.type, 1)

    def choose_batch_size(self, pixel_count: int) -> int:
        """Return the batch size for images of `pixel_count` pixels."""
        max_pixels = _BATCH_PIXELS
        if self.device.type == "cuda":
            max_pixels = torch.cuda.get_device_properties(self.device).total_memory // _GPU_BYTES_PER_PIXEL
        return min(max(1, max_pixels // pixel_count), _MAX_BATCH_SIZE)

    def __call__(self, images: Sequence[Array] | Array) -> list[Tensor]:
        """Return the network's outputs in float32, on its device."""
        return self._run_onnx(np.stack(list(images))) if self.uses_onnx else self._run_torch(images)

    def _run_torch(self, images: Sequence[Array] | Array) -> list[Tensor]:
        batch = torch.empty((len(images), *images[0].shape), dtype=torch.uint8, pin_memory=self.device.type == "cuda")
        np.stack(list(images), out=batch.numpy())
        pixels = batch.to(self.device, non_blocking=batch.is_pinned())
        outputs = self._forward(pixels, self.float16)
        # float16 is as fast as bfloat16 and has an eighth of its error, but some networks overflow it.
        if self.float16 and not all(output.isfinite().all() for output in outputs):
            return self._forward(pixels, float16=False)
        return outputs

    def _forward(self, pixels: Tensor, float16: bool) -> list[Tensor]:
        with self._lock:  # A module may keep state between calls, as YOLO does with its anchors.
            if self._module is None:
                self._module = self.build_module().eval().to(self.device)
            with torch.inference_mode(), torch.autocast(self.device.type, torch.float16, enabled=float16):
                return [output.float() for output in self._module(pixels)]

    def _run_onnx(self, batch: Array) -> list[Tensor]:
        # A live frame needs low latency, and so all cores. Batches run one per core, which needs no synchronization.
        thread_count = 1 if is_pool_thread() else self._core_count
        with self._lock:
            if (key := (thread_count, *batch.shape[1:])) not in self._sessions:
                self._sessions[key] = open_session(self._export(batch[:1]), thread_count)
        # Quantization takes its scale from the whole input, through which a later frame would change an earlier one.
        parts = np.split(batch, len(batch)) if self.int8 else [batch]
        outputs = [self._sessions[key].run(None, {"pixels": part}) for part in parts]
        return [torch.from_numpy(np.concatenate(arrays)) for arrays in zip(*outputs, strict=True)]

    def _export(self, example: Array) -> Path:
        path = get_cache_path(self.key, example.shape).with_suffix(".onnx")
        digest_path = path.with_suffix(".sha256")
        with lock_entry(path):
            if path.exists() and digest_path.exists() and digest_path.read_bytes() == hash_file(path).encode():
                return path
            log.info("Preparing %s for this CPU. This happens once.", self.key.split()[0])
            inputs = {"pixels": torch.from_numpy(example.repeat(2, 0))}
            model = convert_to_onnx(self.build_module(), inputs, dynamic_batch=True)
            with write_private_file(path) as temporary_path:
                if self.int8:
                    _save_quantized(model, temporary_path)
                else:
                    temporary_path.write_bytes(model.SerializeToString())
            with write_private_file(digest_path) as temporary_path:
                temporary_path.write_text(hash_file(path))
        return path


def _save_quantized(model: Any, path: Path) -> None:
    _disable_telemetry()
    from onnxruntime.quantization import quantize_dynamic

    del model.graph.value_info[:]  # The quantizer infers shapes again, and fails on any difference.
    with _suppress_diagnostics():
        # Seven-bit weights cannot overflow on processors that lack VNNI.
        quantize_dynamic(model, path, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
