"""Reports the progress of training."""

import logging
import time
from collections.abc import Mapping

from tqdm import tqdm

log = logging.getLogger(__name__)

_LOG_INTERVAL_S = 15


class Progress:
    """A progress bar on a terminal, and otherwise an occasional log line. Both estimate the remaining time."""

    def __init__(self, update_count: int, finished_count: int, is_enabled: bool) -> None:
        self.total, self.is_enabled = update_count, is_enabled
        self.initial_count = self.count = finished_count
        self.bar = tqdm(desc="training", total=self.total, initial=self.count, disable=None if is_enabled else True)
        self.start_s = self.last_log_s = time.monotonic()

    def show_metrics(self, metrics: Mapping[str, float]) -> None:
        self.bar.set_postfix(metrics, refresh=False)

    def advance(self) -> None:
        self.count += 1
        self.bar.update()
        now_s = time.monotonic()
        if self.bar.disable and self.is_enabled and now_s - self.last_log_s > _LOG_INTERVAL_S:
            remaining_s = (now_s - self.start_s) / (self.count - self.initial_count) * (self.total - self.count)
            remaining = tqdm.format_interval(remaining_s)
            log.info("Update %d of at most %d; about %s left.", self.count, self.total, remaining)
            self.last_log_s = now_s

    def close(self) -> None:
        self.bar.close()
