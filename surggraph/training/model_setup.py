"""Resolves the model options, for a new run or a continued one, into a task and its configurations."""

import inspect
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from surggraph.data.pairing import LabeledRecording
from surggraph.datasets import Task
from surggraph.errors import InputError, format_names
from surggraph.heads import HeadClass, MotionHead, StateHead
from surggraph.inference import Predictor
from surggraph.models import Encoder, HypergraphTransformer, get_encoder_class, get_head_classes
from surggraph.models.cascade import get_workflow_task
from surggraph.models.workflow import WorkflowEncoder
from surggraph.settings import TrainingConfig, parse_settings
from surggraph.training.options import TrainOptions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelSetup:
    name: str
    task: Task
    encoder_class: type[Encoder]
    head_classes: list[HeadClass]
    model_config: Any
    training_config: TrainingConfig

    @property
    def has_workflow_stage(self) -> bool:
        """The second stage needs the first stage's estimate of the labels, or the labels themselves."""
        has_states = any(head_class.name == StateHead.name for head_class in self.head_classes)
        has_inputs = bool(self.task.input_labels) or not self.task.inputs_are_labels
        return self.training_config.workflow and has_states and has_inputs


def resolve_settings(options: TrainOptions, init: Predictor | None) -> tuple[type[Encoder], dict[str, Any]]:
    """Return the encoder class and the validated settings. This needs no data, so a mistake is reported at once."""
    settings = options.all_settings
    encoder_class = type(init.network.encoder) if init else get_encoder_class(options.model)
    if init:
        saved = init.metadata.model_config | {"graph": init.task.control}
        settings = saved | {"learning_rate": init.metadata.training_config["learning_rate"] / 3} | settings
        for name, saved_value in saved.items():
            if not isinstance(saved_value, float) and str(settings[name]) != str(saved_value):
                raise InputError(
                    f"settings[{name!r}]={settings[name]} differs from {saved_value} in the init run. "
                    f"Remove {name!r} from settings."
                )
    parse_settings(encoder_class.config_class, settings)
    return encoder_class, settings


def set_up_model(recordings: Sequence[LabeledRecording], options: TrainOptions, init: Predictor | None) -> ModelSetup:
    encoder_class, settings = resolve_settings(options, init)
    control = parse_settings(encoder_class.config_class, settings)[1].graph
    control_seed = init.task.control_seed if init else options.seed
    task = Task.from_recordings(recordings, options.horizons_s, control, control_seed)
    if init:
        task = init.task.extend(task)
    elif encoder_class in (HypergraphTransformer, WorkflowEncoder) and not task.box_classes and not task.feature_shape:
        task = replace(task, has_context_nodes=False)  # Only boxes and frames give such a node an input.
    init_heads = [type(head) for head in init.network.heads.values()] if init else []
    all_heads = get_head_classes(encoder_class, [*init_heads, *options.heads])
    if encoder_class is WorkflowEncoder:
        if not task.inputs_are_labels or not task.input_labels:
            raise InputError("the model 'workflow' forecasts from the labels so far. For other inputs, use 'default'.")
        task = get_workflow_task(task)
    elif not any(issubclass(head_class, StateHead) for head_class in all_heads):
        task = replace(task, event_labels=(), event_steps=())
    if not any(head_class.name == MotionHead.name for head_class in all_heads):
        task = replace(task, motion_classes=(), motion_steps=())
    name = init.metadata.model if init else options.model if isinstance(options.model, str) else options.model.__name__
    head_classes = [head_class for head_class in all_heads if head_class.supports(task)]
    if not head_classes:
        raise InputError(
            f"{recordings[0].labels.source_path}: the model {name!r} forecasts only "
            f"{format_names(head_class.name for head_class in all_heads)}, which these labels lack."
        )
    head_names = [head_class.name for head_class in (*head_classes, *get_head_classes(WorkflowEncoder, ()))]
    if unknown := options.losses.keys() - set(head_names):
        raise InputError(f"losses names {format_names(sorted(unknown))}, but the heads are {format_names(head_names)}.")
    _report_unmonitored_rules(task)
    is_paper = parse_settings(encoder_class.config_class, settings)[1].preset == "paper"
    defaults = encoder_class.get_paper_settings(task) if is_paper else encoder_class.get_training_defaults(task)
    configs = parse_settings(encoder_class.config_class, {**defaults, **settings})
    return ModelSetup(name, task, encoder_class, head_classes, *configs)


def _report_unmonitored_rules(task: Task) -> None:
    for rule in task.graph.rules.values():
        missing_triggers = [name for name in rule.when if name not in task.event_labels]
        if len(missing_triggers) == len(rule.when):
            log.warning("The rule %s can never warn: the labels lack %s.", rule.name, format_names(rule.when))
            continue
        if missing_triggers:
            log.warning(
                "The rule %s cannot warn of %s, which the labels lack.", rule.name, format_names(missing_triggers)
            )
        if missing_inputs := [name for name in rule.requires if name not in task.input_labels]:
            log.warning(
                "The rule %s warns whenever its trigger is likely: the inputs lack %s, which counts as not achieved.",
                rule.name,
                format_names(missing_inputs),
            )


def describe_custom_code(options: TrainOptions) -> Mapping[str, str]:
    """Return the source of the user's classes and losses, so that a checkpoint is not resumed with other code."""
    sources = {}
    for item in (options.model, *options.heads, *options.losses.values()):
        if not isinstance(item, str):
            try:
                sources[getattr(item, "__qualname__", "")] = inspect.getsource(item)
            except OSError, TypeError:
                sources[getattr(item, "__qualname__", "")] = ""
    return sources
