"""Forecasts at one horizon as state and box tables, at the times that they are about."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from surggraph.data.forecast import Forecast, find_horizon
from surggraph.data.readers import ReadOptions
from surggraph.data.readers.columns import open_table
from surggraph.data.readers.reader import read_file_start
from surggraph.data.reading import Source
from surggraph.errors import InputError
from surggraph.files import PathLike

log = logging.getLogger(__name__)

_OUTPUTS = ("events", "motion")
_HORIZON_TOLERANCE_S = 0.02


def find_forecast_files(source: PathLike) -> list[Path]:
    """Return the event and motion tables that `predict` wrote, if `source` is one or their directory."""
    path = Path(source).expanduser()
    candidates = sorted(path.iterdir()) if path.is_dir() else [path]
    suffixes = tuple(f".{output}.csv" for output in _OUTPUTS)
    paths = [p for p in candidates if p.name.endswith(suffixes) and p.is_file() and b"horizon_s" in read_file_start(p)]
    # A table of next steps has the columns of a states table, but does not say what is on.
    if not paths and any(candidate.name.endswith(".next.csv") for candidate in candidates):
        raise InputError(f"{path}: a forecast of the next step cannot be converted. Give a trained run's event tables.")
    return paths


def expand_forecasts(sources: Sequence[Source | Forecast], horizon_s: float | None) -> tuple[list[Source], list[Path]]:
    """Return `sources` with tables in place of the forecasts, and the forecast files that were read."""
    expanded: list[Source] = []
    files: dict[str, dict[str, Path]] = defaultdict(dict)
    for source in sources:
        if isinstance(source, Forecast):
            tables = {name: source.outputs[name].to_frame() for name in _OUTPUTS if name in source.outputs}
            expanded += _select_horizon(source.name, tables, horizon_s)
        elif isinstance(source, str | Path) and (paths := find_forecast_files(source)):
            for path in paths:
                name, _, output = path.stem.rpartition(".")
                if files[name].setdefault(output, path) != path:
                    raise InputError(f"{path}: {files[name][output]} has this forecast of {name} too. Give one.")
        else:
            expanded.append(source)
    for name, output_paths in files.items():
        expanded += _select_horizon(name, {key: _read_table(path) for key, path in output_paths.items()}, horizon_s)
    if horizon_s is not None and not files and not any(isinstance(source, Forecast) for source in sources):
        raise InputError("a horizon applies to forecasts, and none was given. Leave --horizon out.")
    return expanded, [path for output_paths in files.values() for path in output_paths.values()]


def _read_table(path: Path) -> pd.DataFrame:
    table = open_table(path, ReadOptions())
    return table.cells.assign(**{name: table.get_numbers(name, np.nan) for name in table.cells if name != "label"})


def _select_horizon(name: str, tables: dict[str, pd.DataFrame], horizon_s: float | None) -> Iterator[pd.DataFrame]:
    """The default is the shortest horizon. Times past the last step are left out, as the video ends there."""
    tables = {output: table for output, table in tables.items() if len(table)}
    if not tables:
        raise InputError(f"the forecast of {name} has neither events nor motion. Train a run, and predict with it.")
    horizons_s = np.unique(np.concatenate([table.horizon_s.unique() for table in tables.values()]))
    horizon_s = horizons_s[0 if horizon_s is None else find_horizon(horizons_s, horizon_s, 2 * _HORIZON_TOLERANCE_S)]
    last_s = max(table.time_s.max() for table in tables.values()) + _HORIZON_TOLERANCE_S
    for output, table in tables.items():
        table = table[(table.horizon_s - horizon_s).abs() <= _HORIZON_TOLERANCE_S]
        if not len(table):
            log.info("%s: the %s forecast lacks the horizon %g s, and is not used.", name, output, horizon_s)
            continue
        table = table.assign(time_s=table.time_s + horizon_s, video=name).drop(columns="horizon_s")
        if output == "motion":
            table = table.rename(columns={"in_view": "score"}).drop(columns="radius", errors="ignore")
            table = table.assign(**table[["cx", "cy", "w", "h"]].clip(0, 1))
            table = table[table.score > 0.5] if "score" in table else table
        if len(table := table[table.time_s <= last_s]):
            yield table
