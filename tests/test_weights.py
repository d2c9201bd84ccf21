"""A local checkpoint is loaded whole, whatever wraps it, or is rejected with the keys that differ."""

import argparse
import re
from pathlib import Path

import numpy as np
import pytest
import timm
import torch

import surggraph as sg
from surggraph.vision.weights import load_weights


def create_model(name="test_vit", **arguments):
    size = {"img_size": 32} if name == "test_vit" else {}
    return timm.create_model(name, **{"num_classes": 0} | size | arguments)


def create_weights(name="test_vit", **arguments):
    return {
        key: torch.rand_like(tensor.float()).to(tensor.dtype)
        for key, tensor in create_model(name, **arguments).state_dict().items()
    }


def add_prefix(prefix, weights):
    return {prefix + key: tensor for key, tensor in weights.items()}


@pytest.fixture
def load(tmp_path):
    def load(checkpoint, model=None, **options):
        model = model or create_model()
        torch.save(checkpoint, tmp_path / "checkpoint.pth")
        load_weights(model, tmp_path / "checkpoint.pth", "test_vit", **options)
        return model.state_dict()

    return load


METADATA = {"epoch": 3, "args": argparse.Namespace(output=Path("runs"), lr=0.1), "loss": np.float64(0.5)}
LAYOUTS = {
    "plain": lambda weights, other: weights,
    "compiled": lambda weights, other: add_prefix("_orig_mod.module.", weights),
    "lightning": lambda weights, other: {"state_dict": add_prefix("model.encoder.", weights)} | METADATA,
    "dino": lambda weights, other: {
        "student": add_prefix("module.backbone.", other),
        "teacher": add_prefix("backbone.", weights) | {"head.mlp.0.weight": torch.ones(2)},
        "optimizer": {"state": {0: {"exp_avg": torch.ones(2)}}},
    },
    "mae": lambda weights, other: {
        "model": weights | {"mask_token": torch.ones(2), "decoder_pos_embed": torch.ones(2)}
    },
    "ema": lambda weights, other: {"model_ema": other, "model": weights},
    "moco": lambda weights, other: add_prefix("module.encoder_k.", other) | add_prefix("module.encoder_q.", weights),
    "vissl": lambda weights, other: {
        "classy_state_dict": {"base_model": {"model": {"trunk": add_prefix("_feature_blocks.", weights)}}}
    },
}


@pytest.mark.parametrize("name", ["test_vit", "test_resnet"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_wrapped_checkpoint_loads_every_tensor(load, name, layout):
    weights = create_weights(name)
    torch.testing.assert_close(load(LAYOUTS[layout](weights, create_weights(name)), create_model(name)), weights)


def test_dinov2_training_checkpoint_with_chunked_blocks_and_another_image_size(load):
    weights = create_weights(init_values=1.0, img_size=64)
    chunked = {re.sub(r"^blocks\.(\d)", lambda m: f"blocks.{int(m[1]) // 3}.{m[1]}", k): v for k, v in weights.items()}
    loaded = load({"teacher": add_prefix("backbone.", chunked)}, create_model(init_values=1.0))
    assert loaded.pop("pos_embed").shape[1] == 5 < weights.pop("pos_embed").shape[1]
    torch.testing.assert_close(loaded, weights)


def test_unused_head_is_reported(load, caplog):
    load(create_weights(num_classes=7) | {"decoder.weight": torch.ones(2)})
    assert "3 tensors are not part of test_vit and are unused: head, decoder" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"depth": 5}, r"12 missing: blocks\.5\.norm1\.weight"),
        ({"depth": 7}, r"12 not in the model: blocks\.6\."),
        ({"init_values": 1.0}, r"not in the model: blocks\.0\.ls1\.gamma"),
        ({"reg_tokens": 4, "no_embed_class": True}, "not in the model: reg_token"),
        ({"patch_size": 8}, r"patch_embed\.proj\.weight is \[64, 3, 8, 8\] for \[64, 3, 16, 16\]"),
        ({"embed_dim": 32}, r"of another shape: cls_token is \[1, 1, 32\] for \[1, 1, 64\]"),
        ({"name": "test_resnet"}, r"(?s)missing: cls_token.*not in the model: .*conv1"),
    ],
)
def test_checkpoint_of_another_architecture_is_rejected_and_changes_nothing(load, arguments, message):
    model = create_model()
    before = {key: tensor.clone() for key, tensor in model.state_dict().items()}
    with pytest.raises(sg.InputError, match=message):
        load({"model": create_weights(**arguments)}, model)
    torch.testing.assert_close(model.state_dict(), before)


def test_extra_layers_are_dropped_on_request(load, caplog):
    weights = create_weights(depth=7)
    assert torch.equal(load(weights, allow_extra=True)["norm.weight"], weights["norm.weight"])
    assert "12 tensors" in caplog.text


def test_ambiguous_diverged_and_pickled_models_are_rejected(load):
    for checkpoint, message in (
        ({"left": create_weights(), "right": create_weights()}, "'left.' and 'right.'"),
        (create_weights() | {"norm.bias": torch.full((64,), torch.nan)}, "norm.bias hold NaN"),
        (torch.nn.Linear(2, 2), "no state dict"),
    ):
        with pytest.raises(sg.InputError, match=message):
            load(checkpoint)


def test_callables_in_a_checkpoint_are_not_run(load, tmp_path):
    class Callback:
        def __reduce__(self):
            return open, (str(tmp_path / "marker"), "w")

    weights = create_weights()
    torch.testing.assert_close(load({"state_dict": weights, "callback": Callback()}), weights)
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize("name", ["a.pth", "a.safetensors"])
def test_damaged_checkpoint_is_named(write, name):
    with pytest.raises(sg.InputError, match=rf"{name}: not a complete checkpoint"):
        load_weights(create_model(), write(name, "<html>"), "test_vit")
