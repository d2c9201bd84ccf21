"""Encoders, which map inputs to embeddings, and the network that joins an encoder with its heads."""

from collections.abc import Sequence

from torch import nn

from surggraph.errors import InputError
from surggraph.heads import DEFAULT_HEADS, HeadClass
from surggraph.models.base import Encoder
from surggraph.models.network import Network
from surggraph.models.papers import BoxTransformer, GraphLstm, Hgt, Rssm
from surggraph.models.transformer import HypergraphTransformer
from surggraph.models.workflow import WorkflowEncoder
from surggraph.settings import check_model_name

__all__ = ["MODELS", "Encoder", "ModelLike", "Network", "get_encoder_class", "get_head_classes"]

type ModelLike = str | type[nn.Module]

MODELS: dict[str, type[Encoder]] = {
    "default": HypergraphTransformer,
    "workflow": WorkflowEncoder,
    "hgt": Hgt,
    "graph-lstm": GraphLstm,
    "rssm": Rssm,
    "box-transformer": BoxTransformer,
}


def get_encoder_class(model: ModelLike) -> type[Encoder]:
    """Resolve a built-in model's name, an `Encoder` subclass, or a plain module class for PyG batches."""
    if isinstance(model, str):
        check_model_name(model)
        return MODELS[model]
    if not (isinstance(model, type) and issubclass(model, nn.Module)):
        raise InputError(f"model must be a name or an nn.Module class, not an instance of {type(model).__name__}.")
    if issubclass(model, Encoder):
        return model
    from surggraph.models.windowed import wrap_module_class  # PyG takes long to import.

    return wrap_module_class(model)


def get_head_classes(encoder_class: type[Encoder], custom_heads: Sequence[HeadClass]) -> list[HeadClass]:
    """Return the model's heads and `custom_heads`, which replace those with the same name."""
    head_classes = [*(encoder_class.head_classes or DEFAULT_HEADS), *custom_heads]
    return list({head_class.name: head_class for head_class in head_classes}.values())
