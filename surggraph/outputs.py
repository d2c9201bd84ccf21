"""Output directories that hold the files of one run, and never replace an input or another run's files."""

import json
from collections.abc import Iterable
from pathlib import Path

from surggraph.errors import InputError, format_names
from surggraph.files import PathLike, read_json, write_text

MANIFEST_NAME = ".surggraph-outputs.json"
FORMAT = 1


class OutputDirectory:
    """A directory with a manifest that lists the files written to it, and the run that produced them.

    Args:
        path: the directory, which need not exist.
        run_id: identifies the producer of the files.
        overwrite: delete another run's outputs, and replace unlisted files, instead of raising `InputError`.
        input_paths: files that are never replaced, even with `overwrite`.
    """

    def __init__(
        self, path: PathLike, run_id: str, *, overwrite: bool = False, input_paths: Iterable[PathLike] = ()
    ) -> None:
        self.path, self.run_id, self.overwrite = Path(path).expanduser(), run_id, overwrite
        self.input_paths = {Path(input_path).resolve() for input_path in input_paths}

    def check(self, file_names: Iterable[str]) -> None:
        """Raise `InputError` unless all of `file_names` may be written."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give a directory as the output.")
        run_id, groups = self._read_manifest()
        listed_names = {name for names in groups.values() for name in names}
        remedy = "Choose another --out, or add --overwrite (Python: overwrite=True)."
        for name in file_names:
            path = self.path / name
            if path.resolve() in self.input_paths:
                raise InputError(f"{path}: the output would replace this input. Choose another --out.")
            if path.exists() and name not in listed_names and not self.overwrite:
                raise InputError(f"{path} already exists, and this run did not write it. {remedy}")
        if listed_names and run_id != self.run_id and not self.overwrite:
            raise InputError(f"{self.path} holds another run's output ({format_names(sorted(listed_names))}). {remedy}")

    def reserve(self, group: str, file_names: Iterable[str]) -> list[Path]:
        """Record `file_names` in the manifest, delete stale files, and return the paths to write.

        `group` names files that belong together, such as one operation's. Its earlier files become stale.
        """
        file_names = list(file_names)
        self.check(file_names)
        self.path.mkdir(parents=True, exist_ok=True)
        from filelock import FileLock  # imports asyncio, which would slow down every command

        # Several processes may write different operations to one directory.
        with FileLock(self.path / f"{MANIFEST_NAME}.lock"):
            run_id, groups = self._read_manifest()
            stale_groups = [name for name in groups if name == group or run_id != self.run_id]
            stale_names = {name for stale_group in stale_groups for name in groups.pop(stale_group)}
            for path in (self.path / name for name in stale_names.difference(file_names)):
                if path.resolve() not in self.input_paths:
                    path.unlink()
            manifest = {"format": FORMAT, "run_id": self.run_id, "groups": groups | {group: file_names}}
            write_text(self.path / MANIFEST_NAME, json.dumps(manifest))
        return [self.path / name for name in file_names]

    def _read_manifest(self) -> tuple[str | None, dict[str, list[str]]]:
        """Return the run ID and, for each group, its files that still exist."""
        manifest_path = self.path / MANIFEST_NAME
        if not manifest_path.is_file():
            return None, {"": [path.name for path in self.path.glob("*.*.csv") if _is_forecast_table(path)]}
        manifest = read_json(manifest_path)
        try:
            existing_names = {path.name for path in self.path.iterdir() if path.is_file()}
            groups = manifest["groups"].items()
            return manifest["run_id"], {group: sorted(existing_names.intersection(names)) for group, names in groups}
        except KeyError, TypeError, AttributeError:
            raise InputError(f"{manifest_path}: the manifest is damaged. Delete it, or choose another --out.") from None


def identify_producer(path: PathLike) -> str:
    """Return the ID of the run that wrote the directory at `path`, or else the path itself."""
    return OutputDirectory(path, "")._read_manifest()[0] or str(Path(path).resolve())


def _is_forecast_table(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(20).startswith((b"time_s,horizon_s", b"time_s,rule,"))


def check_output_file(path: PathLike, suffixes: Iterable[str]) -> None:
    """Require one of `suffixes`, so that an output cannot replace a file of another type, such as weights."""
    if Path(path).suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name of this output must end in {' or '.join(suffixes)}.")
