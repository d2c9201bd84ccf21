"""The first stage of training and evaluation: reads labels and inputs, and pairs them by operation."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache

from surggraph.data.pairing import LabeledRecording, pair_recordings
from surggraph.data.reading import Source, Sources, list_sources
from surggraph.errors import InputError, format_names
from surggraph.graph import KnowledgeGraph
from surggraph.inference import Predictor
from surggraph.inference.deferred import has_videos
from surggraph.training.options import DataOptions
from surggraph.vision import Extractor, Vision, collect_inputs, collect_labels


@dataclass(frozen=True)
class LabeledData:
    recordings: list[LabeledRecording]
    extractor: Extractor | None
    """What computed the inputs from video, now or beforehand, and so must compute them at prediction."""


def read_labeled_data(
    graph: KnowledgeGraph,
    labels: Sources,
    options: DataOptions,
    predictor: Predictor | None = None,
    before_extraction: Callable[[], None] = lambda: None,
) -> LabeledData:
    """Read `labels` and the inputs. Only videos import torch.

    Args:
        predictor: read as it was trained: with its rate, vocabulary, options and extractor.
        before_extraction: a check that must fail before videos are read, which can take hours.
    """
    if predictor:
        options = replace(options, options=predictor.resolve_options(options.options))
    rate_hz = predictor.task.rate_hz if predictor else options.rate_hz
    vision, detector, device = options.vision or Vision(), options.detector, options.device
    create_extractor = cache(lambda: Extractor(vision, detector, device))

    def get_extractor(sources: list[Source]) -> Extractor | None:
        if predictor:
            extractor = predictor.get_extractor(sources)
        else:
            extractor = create_extractor() if has_videos(sources) else None
        if extractor:
            before_extraction()
        return extractor

    labels = list_sources(labels)
    extractor = get_extractor(labels) if predictor or detector or vision.detector else None
    label_sources, input_sources = collect_labels(graph, labels, rate_hz, options.options, extractor), None
    if predictor:
        label_sources.interval_labels.update(predictor.metadata.label_vocabulary.labels)
        label_sources.box_classes.update(predictor.metadata.label_vocabulary.box_classes)
    if options.inputs is not None:
        inputs = list_sources(options.inputs)
        input_sources = collect_inputs(graph, inputs, rate_hz, options.options, get_extractor(inputs), label_sources)
    recordings = pair_recordings(label_sources, input_sources, rate_hz)
    if predictor:
        recordings = [r.replace_inputs(predictor.validate_inputs(r.inputs)) for r in recordings]
        return LabeledData(recordings, predictor.extractor)

    videos = [recording.inputs.provenance.video for recording in recordings]
    settings = list(dict.fromkeys(video.settings for video in videos if video))
    if len(settings) > 1:
        raise InputError(f"the inputs were made from video in different ways ({format_names(settings, 2)}). Use one.")
    return LabeledData(recordings, Extractor(settings[0], detector, device) if settings else None)


def add_unseen_stages(data: LabeledData, ignored_names: Collection[str]) -> LabeledData:
    """Add the workflow's stages that no training operation shows, so that the run can still forecast them.

    This applies to a kind whose intervals span most of the time. Otherwise only some of its stages were annotated.
    """
    labels = [recording.labels for recording in data.recordings]
    graph, unseen_names = labels[0].graph, []
    interval_labels = {name for recording in labels if recording.stated for name in recording.stated.interval_labels}
    for names in graph.workflow_kinds.values():
        columns = graph.get_indices(interval_labels.intersection(names))
        covered_step_count = sum(int(recording.states.on[:, columns].any(1).sum()) for recording in labels)
        if len(columns) > 1 and covered_step_count > sum(map(len, labels)) / 2:
            unseen_names += [name for name in names if name not in interval_labels and name not in ignored_names]
    recordings = []
    for recording in data.recordings:
        extended = recording.labels.add_vocabulary(unseen_names, ())
        inputs = extended if recording.inputs is recording.labels else recording.inputs
        recordings.append(LabeledRecording(inputs, extended))
    return replace(data, recordings=recordings)


def read_extra_labels(graph: KnowledgeGraph, data: LabeledData, options: DataOptions) -> list[LabeledRecording]:
    if options.extra_labels is None:
        return []
    inputs = data.recordings[0].inputs
    if options.inputs is None or inputs.modalities != ("states",):
        raise InputError("extra labels need --inputs that are a recognizer's scores. Leave --extra-labels out.")
    return read_labeled_data(
        graph, options.extra_labels, replace(options, inputs=None, rate_hz=inputs.rate_hz)
    ).recordings
