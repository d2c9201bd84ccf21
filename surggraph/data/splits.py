"""Splits operations into training, validation and test sets. No operation, copy or group is in two of them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from surggraph.data.fingerprints import compute_fingerprints
from surggraph.data.operation_names import get_natural_sort_key, get_operation_key
from surggraph.data.readers.table_files import TableLayout, load_table
from surggraph.data.recording import Recording
from surggraph.errors import InputError, format_names
from surggraph.files import PathLike
from surggraph.graph import normalize_name

type Groups = Mapping[str, str] | PathLike | None
"""Each operation's surgeon or centre, as a mapping or as a table with two columns."""

VALIDATION_FRACTION = 0.15
DEFAULT_FOLD_COUNT = 5
_CHOLECT50_FOLDS = (
    (79, 2, 51, 6, 25, 14, 66, 23, 50, 111),
    (80, 32, 5, 15, 40, 47, 26, 48, 70, 96),
    (31, 57, 36, 18, 52, 68, 10, 8, 73, 103),
    (42, 29, 60, 27, 65, 75, 22, 49, 12, 110),
    (78, 43, 62, 35, 74, 1, 56, 4, 13, 92),
)
OFFICIAL_FOLDS = {"cholect50": _CHOLECT50_FOLDS, "cholect45": tuple(fold[:-1] for fold in _CHOLECT50_FOLDS)}


@dataclass(frozen=True)
class Split:
    """Operation names. If `validation` is empty, training selects validation operations from `train`."""

    train: tuple[str, ...]
    validation: tuple[str, ...] = ()
    test: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, names in vars(self).items():
            object.__setattr__(self, name, tuple(names))
        train, validation, test = ({get_operation_key(name) for name in names} for names in vars(self).values())
        if shared := (train & validation) | (test & (train | validation)):
            raise InputError(f"a split cannot have an operation on two sides: {format_names(sorted(shared))}.")


def merge_groups_of_copies(recordings: Sequence[Recording], groups: Groups) -> dict[str, str]:
    """Return each recording's group, with the groups of recordings that have the same labels merged."""
    from scipy.cluster.hierarchy import DisjointSet  # SciPy takes long to import.

    group_of = look_up_groups([recording.name for recording in recordings], groups)
    merged_groups = DisjointSet(group_of.values())
    first_groups: dict[str, str] = {}
    for recording in recordings:
        for fingerprint in compute_fingerprints(recording):
            merged_groups.merge(
                first_groups.setdefault(fingerprint, group_of[recording.name]), group_of[recording.name]
            )
    return {name: min(merged_groups.subset(group), key=str.casefold) for name, group in group_of.items()}


def check_copies_are_together(recordings: Iterable[Recording], split: Split) -> None:
    """Raise `InputError` if two subsets of `split` have operations with the same labels."""
    subset_of = {get_operation_key(name): subset for subset, names in vars(split).items() for name in names}
    first_copies: dict[str, tuple[str, str]] = {}
    for recording in recordings:
        if subset := subset_of.get(get_operation_key(recording.name)):
            for fingerprint in compute_fingerprints(recording, min_change_count=3):
                other_name, other_subset = first_copies.setdefault(fingerprint, (recording.name, subset))
                if other_subset != subset:
                    raise InputError(
                        f"{other_name} ({other_subset}) and {recording.name} ({subset}) have the same labels, so they "
                        "are copies of one operation. Remove one, or put both on one side of the split."
                    )


def look_up_groups(names: Sequence[str], groups: Groups) -> dict[str, str]:
    """Return the group of each of `names`. Spellings of a group that differ in letter case become the first one."""
    if groups is None:
        return {name: get_operation_key(name) for name in names}
    table = groups if isinstance(groups, Mapping) else _read_groups(Path(groups).expanduser())
    spellings = {str(group).casefold(): str(group) for group in reversed(list(table.values()))}
    group_of = {get_operation_key(name): spellings[str(group).casefold()] for name, group in table.items()}
    if missing := [name for name in names if get_operation_key(name) not in group_of]:
        location = "groups" if isinstance(groups, Mapping) else groups
        raise InputError(f"{location}: no group is given for {format_names(missing)}. Add a row for each.")
    return {name: group_of[get_operation_key(name)] for name in names}


def _shuffle_groups(names: Sequence[str], groups: Groups, seed: int) -> list[list[str]]:
    """Return the operations of each group, with the groups in a seeded random order."""
    members = defaultdict(list)
    for name, group in look_up_groups(names, groups).items():
        members[group].append(name)
    ordered = sorted(members, key=get_natural_sort_key)
    return [members[ordered[index]] for index in np.random.default_rng(seed).permutation(len(ordered))]


def _read_groups(path: Path) -> dict[str, str]:
    def is_header(row: Sequence[str]) -> bool:
        return "video" in map(normalize_name, row) and sum(map(bool, row)) == 2

    description = "two columns, such as 'video,surgeon' or 'video,centre'."
    table = load_table(path, TableLayout(description, is_header, find_text_columns=lambda row: range(len(row))))
    video_column, group_column = sorted(table.cells, key=lambda name: normalize_name(name) != "video")
    keys, groups = [get_operation_key(name) for name in table.get_text(video_column)], table.get_text(group_column)
    table.raise_for_rows(groups == "", group_column, "every operation needs a group.")
    group_of = dict(zip(keys, groups, strict=True))
    differs = np.array([group_of[key] for key in keys], object) != groups
    table.raise_for_rows(differs, video_column, "it is listed in two groups. Keep one.")
    return group_of


def split_train_validation(names: Sequence[str], groups: Groups = None, seed: int = 0) -> Split:
    """Move whole groups to the validation set, until it holds about 15% of the operations. It needs two groups."""
    blocks = _shuffle_groups(names, groups, seed)
    target_count = max(1, round(VALIDATION_FRACTION * len(names)))
    validation = blocks.pop(next((index for index, block in enumerate(blocks) if 2 * len(block) <= len(names)), 0))
    for block in blocks:
        validation += block if len(validation) + len(block) <= target_count else []
    return Split(tuple(name for name in names if name not in validation), tuple(validation))


def exclude_groups(names: Sequence[str], excluded_names: Sequence[str], groups: Groups) -> list[str]:
    """Return those of `names` that share no group with `excluded_names`."""
    group_of = look_up_groups([*names, *excluded_names], groups)
    excluded_groups = {group_of[name] for name in excluded_names}
    return [name for name in names if group_of[name] not in excluded_groups]


def make_folds(names: Sequence[str], folds: int | str | None, groups: Groups = None, seed: int = 0) -> list[Split]:
    """Create cross-validation splits.

    Args:
        names: the operations.
        folds: the number of folds; 'groups' for one fold per group; or 'cholect50' or 'cholect45' for their official
            folds. None gives 5, or the number of groups if that is smaller.
        groups: each operation's surgeon or centre. A group is never divided.
    """
    if isinstance(folds, str) and folds != "groups":
        return _make_official_folds(names, folds)
    blocks = _shuffle_groups(names, groups, seed)
    if len(blocks) < 2:
        raise InputError(
            f"cross-validation needs two or more operations or groups, but {format_names(names)} form one."
        )
    if not isinstance(folds, int):
        folds = len(blocks) if folds else min(len(blocks), DEFAULT_FOLD_COUNT)
    if not 2 <= folds <= len(blocks):
        raise InputError(f"cannot make {folds} folds of {len(blocks)} operations or groups. Choose 2 to {len(blocks)}.")
    test_sets: list[list[str]] = [[] for _ in range(folds)]
    for block in sorted(blocks, key=len, reverse=True):
        min(test_sets, key=len).extend(block)
    return [Split(tuple(name for name in names if name not in test), test=tuple(test)) for test in test_sets]


def subsample_training_set(split: Split, size: int, seed: int) -> Split:
    """Keep `size` of the training and validation operations. For one seed, a larger set contains a smaller one."""
    names = sorted(split.train + split.validation, key=get_natural_sort_key)
    indices = np.random.default_rng(seed).permutation(len(names))[:size]
    return Split(tuple(names[index] for index in sorted(indices)), test=split.test)


def _make_official_folds(names: Sequence[str], data_set: str) -> list[Split]:
    """Test on one fold; of the rest, in order, the last five videos validate. Absent videos are left out."""
    if data_set not in OFFICIAL_FOLDS:
        raise InputError(
            f"no official folds for {data_set!r}. Give a number, 'groups', or one of {format_names(OFFICIAL_FOLDS)}."
        )
    folds, name_of = OFFICIAL_FOLDS[data_set], {get_operation_key(name): name for name in names}

    def get_names(videos: Sequence[int]) -> tuple[str, ...]:
        return tuple(name_of[str(video)] for video in videos if str(video) in name_of)

    splits = []
    for fold in folds:
        other_videos = [video for other in folds if other is not fold for video in other]
        if get_names(fold):
            splits.append(Split(get_names(other_videos[:-5]), get_names(other_videos[-5:]), get_names(fold)))
    if not splits:
        raise InputError(f"none of {format_names(names)} is in the official folds of {data_set}.")
    return splits
