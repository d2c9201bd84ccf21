"""The stages of `train` that need torch: from labelled recordings to a predictor."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import torch

from surggraph.data.fingerprints import OperationRegistry, hash_content
from surggraph.data.pairing import LabeledRecording, describe_data
from surggraph.data.synthesis import add_extra_operations
from surggraph.datasets import SequenceDataset
from surggraph.errors import InputError, format_names
from surggraph.inference import Predictor
from surggraph.inference.run import InputSchema, RunMetadata, Vocabulary, load_run
from surggraph.models import Network
from surggraph.models.cascade import WorkflowStage
from surggraph.models.workflow import WorkflowEncoder
from surggraph.settings import TrainingConfig
from surggraph.training.calibration import calibrate_heads, choose_thresholds, recalibrate_heads
from surggraph.training.devices import create_cpu_fabric, launch_fabric, limit_threads
from surggraph.training.fitting import Trainer
from surggraph.training.loading import LabeledData, add_unseen_stages
from surggraph.training.model_setup import ModelSetup, describe_custom_code, set_up_model
from surggraph.training.options import TrainOptions
from surggraph.training.splitting import Subsets, split_recordings
from surggraph.training.workflow_stage import estimate_labels, fit_workflow_network

log = logging.getLogger(__name__)


def train_on_data(
    data: LabeledData, extra_recordings: Sequence[LabeledRecording], options: TrainOptions, init: Predictor | None
) -> Predictor:
    """Run the stages after reading: split, dataset, fit, calibrate, save."""
    data = add_unseen_stages(data, options.options.ignore if options.options else ())
    subsets = split_recordings(data.recordings, extra_recordings, options)
    setup = set_up_model(subsets.train + subsets.validation, options, init)
    metadata = _build_metadata(data, subsets, setup, options, init)
    directory = None if options.out is None else Path(options.out).expanduser().resolve()

    with torch.random.fork_rng():
        torch.manual_seed(options.seed)
        blocks = data.extractor.build_trainable_blocks() if data.extractor else None
        network = Network(setup.task, setup.encoder_class, setup.model_config, setup.head_classes, blocks)
        if directory and options.existing == "reuse" and (directory / "run.json").exists():
            saved_metadata, _, weights = load_run(directory)
            if saved_metadata.training_key != metadata.training_key:
                raise InputError(f"{directory} holds a run with other data or settings. Choose another --out.")
            network.second_stage = WorkflowStage(setup.task) if metadata.has_workflow_stage else None
            network.load_state_dict(weights)
            return Predictor(network, saved_metadata, data.extractor)
        checkpoint_prefix = directory and directory.with_name(f".{directory.name}.{metadata.training_key}")
        trainer = Trainer(launch_fabric(options), options.seed, options.losses, checkpoint_prefix)
        with limit_threads(setup.training_config.threads):
            if isinstance(network.encoder, WorkflowEncoder):
                if init:
                    network.load_weights_from(init.network)
                history = fit_workflow_network(
                    network, _list_operations(subsets, options.seed), trainer, setup.training_config
                )
                metadata = replace(metadata, history=history)
            else:
                metadata = _fit_and_calibrate(network, subsets, setup, metadata, trainer, init)
            if metadata.has_workflow_stage:
                network.second_stage = _fit_workflow_stage(network, subsets, setup, options, init)

    predictor = Predictor(network, metadata, data.extractor)
    if directory and trainer.fabric.is_global_zero:
        predictor.save(directory, overwrite=options.existing == "replace")
        trainer.delete_checkpoints()
    trainer.fabric.barrier()
    return predictor


def _fit_and_calibrate(
    network: Network,
    subsets: Subsets,
    setup: ModelSetup,
    metadata: RunMetadata,
    trainer: Trainer,
    init: Predictor | None,
) -> RunMetadata:
    config = setup.training_config
    config = replace(config, refit=config.refit and bool(subsets.validation) and not subsets.is_fixed)

    def build_dataset(recordings: list[LabeledRecording], subset_name: str) -> SequenceDataset:
        target_builders = {name: head.build_targets for name, head in network.heads.items()}
        dataset = SequenceDataset(setup.task, recordings, target_builders, config.stretch)
        if recordings and not dataset.operations:
            raise InputError(
                f"{recordings[0].labels.source_path}: the {subset_name} operations "
                f"({format_names(r.name for r in recordings)}) have nothing to forecast at these horizons. Check that "
                "labels and inputs cover the same times, or shorten the horizons."
            )
        return dataset

    train_set = build_dataset(add_extra_operations(subsets.train, subsets.extra, trainer.seed), "training")
    validation_set = build_dataset(subsets.validation, "validation")
    network.initialize(train_set)
    if init:
        network.load_weights_from(init.network)
    validation_names = format_names(recording.name for recording in subsets.validation) or "none"
    log.info("Training on %d operations; validating on %s.", len(subsets.train + subsets.extra), validation_names)
    validation_batches = trainer.build_validation_batches(network, validation_set)
    result = trainer.fit(network, train_set, validation_batches, config)
    calibrate_heads(network, validation_batches)
    thresholds = choose_thresholds(
        Predictor(network, metadata), subsets.validation, subsets.train, config.false_alarms_per_hour
    )
    if config.refit:
        log.info("Training again, with the validation operations.")
        full_set = build_dataset(
            add_extra_operations(subsets.train + subsets.validation, subsets.extra, trainer.seed), "training"
        )
        trainer.refit(network, full_set, result, initialize=init is None)
        recalibrate_heads(network, validation_batches, lambda: trainer.build_validation_batches(network, full_set))
    return replace(metadata, history=result.history, thresholds=thresholds)


def _fit_workflow_stage(
    network: Network, subsets: Subsets, setup: ModelSetup, options: TrainOptions, init: Predictor | None
) -> WorkflowStage:
    log.info("Fitting the workflow heads.")
    torch.manual_seed(options.seed)
    stage, recordings = WorkflowStage(setup.task), _list_operations(subsets, options.seed)
    if init and isinstance(init.network.second_stage, WorkflowStage):
        stage.network.load_weights_from(init.network.second_stage.network)
    if not setup.task.inputs_are_labels:
        held_out = [] if subsets.is_fixed else subsets.validation
        recordings = estimate_labels(network, stage, recordings, held_out)
    config = TrainingConfig(**WorkflowEncoder.get_training_defaults(stage.network.task))
    config = replace(config, max_epochs=min(config.max_epochs, setup.training_config.epochs or config.max_epochs))
    # It is small, so every process fits its own copy on the CPU.
    trainer = Trainer(create_cpu_fabric(), options.seed, options.losses, None)
    with limit_threads(config.threads):
        fit_workflow_network(stage.network, recordings, trainer, config, {r.name for r in subsets.extra})
    return stage


def _list_operations(subsets: Subsets, seed: int) -> list[LabeledRecording]:
    """Return each operation that may be trained on, once."""
    recordings = subsets.train + ([] if subsets.is_fixed else subsets.validation)
    return list(dict.fromkeys(add_extra_operations(recordings, subsets.extra, seed)))


def _build_metadata(
    data: LabeledData, subsets: Subsets, setup: ModelSetup, options: TrainOptions, init: Predictor | None
) -> RunMetadata:
    task, graph, recordings = setup.task, setup.task.graph, subsets.train + subsets.validation
    inputs, labels = [r.inputs for r in recordings], [r.labels for r in recordings]
    used = {"states": task.input_labels, "boxes": task.box_classes, "features": task.feature_shape}
    schema = InputSchema(
        modalities=tuple(name for name in used if used[name] and all(name in r.modalities for r in inputs)),
        labels=graph.sort_labels(name for recording in inputs for name in recording.given if name in task.input_labels),
        rate_hz=min(task.rate_hz, *(recording.source_rate_hz or task.rate_hz for recording in inputs)),
    )
    content_hashes = [
        [hash_content(recording) for pair in subset for recording in dict.fromkeys((pair.inputs, pair.labels))]
        for subset in (subsets.train, subsets.validation, subsets.extra)
    ]
    registry = init.metadata.operations if init else OperationRegistry(salt=content_hashes[0][0][:16])
    registry = registry.add((r.labels for r in subsets.validation), "validation" if subsets.is_fixed else "train")
    metadata = RunMetadata(
        model=setup.name,
        heads=tuple(head_class.name for head_class in setup.head_classes),
        custom_heads=tuple(head_class.name for head_class in setup.head_classes if head_class.is_custom()),
        task=task.to_dict(),
        model_config=asdict(setup.model_config),
        training_config=asdict(setup.training_config),
        has_workflow_stage=setup.has_workflow_stage,
        read_options=options.options.to_dict() if options.options else {},
        seed=options.seed,
        input_schema=replace(init.metadata.input_schema, labels=schema.labels) if init else schema,
        label_vocabulary=Vocabulary(
            graph.sort_labels(name for recording in labels for name in recording.given),
            graph.sort_labels(name for recording in labels for name in recording.box_classes),
        ),
        vision=data.extractor.settings if data.extractor else None,
        data=describe_data([recording.labels for recording in recordings + subsets.extra]),
        operations=registry.add((recording.labels for recording in subsets.train + subsets.extra), "train"),
    )
    # Only the same training may resume from a checkpoint, or reuse a finished run.
    determinants = (metadata, graph.to_dict(), content_hashes, options.devices, init and init.run_id)
    key = hashlib.sha256(repr((determinants, describe_custom_code(options))).encode()).hexdigest()[:12]
    return replace(metadata, training_key=key)
