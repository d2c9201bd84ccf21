"""Operation names: deriving them from file names, matching them across sources, and sorting them."""

import re
from pathlib import Path

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".wmv")
_CONTENT_SUFFIX = re.compile(
    r"states|intervals|boxes|scores|labels|features|events|motion|phases?|steps|tools|instruments|mp4", re.I
)
_SAR_RARP50_FILES = ("action_continuous", "action_discrete", "video_left")
# The names that annotation tools give to the files and directories of every export.
_EXPORT_NAME = re.compile(
    r"_?annotations(\.coco)?|instances(_\w+)?|labels|obj_\w+_data|train|valid|val|validation|test|default|", re.I
)
_MAX_NAME_LENGTH = 200


def split_part_name(name: str) -> tuple[str, int | None]:
    """Return ('case7', 2) for 'case7_part2' and 'case7.part02', and (`name`, None) for a name without a part."""
    match = re.fullmatch(r"(.+?)[ ._-]+part[ _-]?([0-9]{1,4})", name[: _MAX_NAME_LENGTH + 1], re.IGNORECASE)
    return (match[1], int(match[2])) if match else (name, None)


def get_operation_key(name: str) -> str:
    """Return the key that joins sources of one operation. 'VID05', 'video_05', '5' and '5_part2' have the same key."""
    normalized = split_part_name(name.strip())[0].casefold()
    number = re.fullmatch(r"(?:(?:video|vid)[ _-]*)?(\d+)", normalized)
    return number[1].lstrip("0") or "0" if number else normalized


def is_valid_operation_name(name: str) -> bool:
    """Return whether `name` is safe as the name of an output file."""
    return bool(name.strip(".")) and len(name) <= _MAX_NAME_LENGTH and name.isprintable() and not {*name} & {*"/\\"}


def get_operation_name(path: Path) -> str:
    """Return 'case7' for case7.csv and case7.tools.csv, but keep 'Dr.Smith' and '2024.03.01' whole."""
    name = path.stem
    if name in _SAR_RARP50_FILES:
        return re.sub(r"^(video_\d+)_(\d)$", r"\1_part\2", path.absolute().parent.name)
    if re.fullmatch(r"(test_)?workflow_video_\d+_pred", name):  # a prediction for M2CAI16
        return name.removesuffix("_pred")
    if re.fullmatch(r"case_\d+\.mp4", path.name) and (path.absolute().parent.parent / "phases.csv").is_file():
        return name.removeprefix("case_")  # Cataract-101's tables name a video by its number alone.
    while "." in name[1:]:
        prefix, _, suffix = name.rpartition(".")
        is_word_after_number = re.fullmatch(r"[^\W\d]+", suffix.replace("-", "")) and re.search(r"\d", prefix)
        if not is_word_after_number and not _CONTENT_SUFFIX.fullmatch(suffix):
            break
        name = prefix
    return name


def get_export_name(path: Path) -> str:
    """Like `get_operation_name`, but use the enclosing directory for a name such as annotations.xml or labels/train."""
    names = [path.name if path.is_dir() else get_operation_name(path), *(p.name for p in path.resolve().parents)]
    return next((name for name in names if not _EXPORT_NAME.fullmatch(name)), "operation")


def remove_video_suffix(name: str) -> str:
    """Return 'case7' for a video's name or path as an annotation file gives it, such as 'C:\\videos\\case7.mp4'."""
    if not name.lower().endswith(VIDEO_SUFFIXES):
        return name
    return re.split(r"[/\\]", name)[-1].rpartition(".")[0]


def get_natural_sort_key(name: str) -> list[tuple[int, str]]:
    """Sort 'case2' before 'case10'."""
    return [(int(token), "") if token.isdecimal() else (-1, token) for token in re.split(r"(\d+)", name.casefold())]
