"""Reads the latest frames of a video, capture device or network stream, with a timeout and reconnection."""

import logging
import re
import threading
import time
from collections.abc import Generator
from pathlib import Path
from typing import NamedTuple

from surggraph.errors import InputError
from surggraph.vision.decoding import Frame, decode_frames, open_video

log = logging.getLogger(__name__)

_NETWORK_PROTOCOLS = "file,rtsp,rtp,rtmp,srt,udp,tcp,tls,http,https,crypto"
_STABLE_CONNECTION_S = 60
"""A connection that lasts this long resets the count of attempts. So a source that keeps failing ends."""
_RETRY_DELAY_S = 2.0


class TimedFrame(NamedTuple):
    step: int
    time_s: float
    frame: Frame
    arrival_s: float  # on the monotonic clock


class _LatestFrameReader(threading.Thread):
    """Reads one connection continuously, and keeps only the latest frame that starts a step.

    Args:
        previous: the last frame of an earlier connection, whose clock this one continues.
    """

    def __init__(
        self, address: str, container_format: str | None, rate_hz: float, timeout_s: float, previous: TimedFrame | None
    ) -> None:
        super().__init__(daemon=True)
        self.address, self.container_format, self.rate_hz = address, container_format, rate_hz
        self.timeout_s, self.previous, self.is_file = timeout_s, previous, Path(address).is_file()
        self.condition, self.is_stopped = threading.Condition(), threading.Event()
        self.start_s = self.last_arrival_s = time.monotonic()
        self.pending: TimedFrame | None = None
        self.error: Exception | None = None
        self.has_duration = False

    def run(self) -> None:
        try:
            self._read_frames()
        except Exception as error:
            self.error = error
        with self.condition:
            self.is_stopped.set()
            self.condition.notify()

    def _read_frames(self) -> None:
        previous, protocols = self.previous, "file" if self.is_file else _NETWORK_PROTOCOLS
        last_step, offset_s = previous.step if previous else -1, None
        # `wait_for_frame` reports a stall. FFmpeg's own timeout then releases the connection.
        timeout_s = None if self.is_file else min(self.timeout_s + 0.3, threading.TIMEOUT_MAX)
        with open_video(self.address, protocols, self.container_format, timeout_s) as stream:
            opened_s, self.has_duration = time.monotonic(), self.is_file or bool(stream.container.duration)
            for time_s, frame in decode_frames(stream):
                arrival_s = opened_s + time_s if self.is_file else time.monotonic()  # A file plays at its own speed.
                self.last_arrival_s = arrival_s
                if self.is_stopped.wait(max(0, arrival_s - time.monotonic())):
                    return
                if offset_s is None:
                    offset_s = previous.time_s + arrival_s - previous.arrival_s if previous else 0
                step = int((offset_s + time_s) * self.rate_hz + min(0.3, 0.01 * self.rate_hz))
                if step > last_step:
                    with self.condition:
                        last_step, self.pending = step, TimedFrame(step, offset_s + time_s, frame, arrival_s)
                        self.condition.notify()

    def wait_for_frame(self) -> TimedFrame | None:
        """Return None at the end of the connection. Raise `InputError` if it fails or stalls."""
        with self.condition:
            while not self.pending and not self.is_stopped.is_set():
                remaining_s = self.last_arrival_s + self.timeout_s - time.monotonic()
                if remaining_s <= 0:
                    raise InputError(f"{self.address}: no frame for {self.timeout_s:g} s (--timeout).")
                self.condition.wait(min(remaining_s, threading.TIMEOUT_MAX))
            timed_frame, self.pending = self.pending, None
        if timed_frame is None and self.error:
            raise self.error
        return timed_frame

    def stop(self) -> None:
        self.is_stopped.set()
        self.join(1)


def iterate_latest_frames(
    address: str, container_format: str | None, rate_hz: float, timeout_s: float, reconnects: int
) -> Generator[TimedFrame]:
    """Yield the latest frame each time that the caller asks. The time continues across reconnections.

    A source that closes and does not come back ends the iteration. One that stalls or fails raises `InputError`.
    """
    latest: TimedFrame | None = None
    attempt_count, failure = 0, None
    while True:
        reader = _LatestFrameReader(address, container_format, rate_hz, timeout_s, latest)
        reader.start()
        error = None
        try:
            while timed_frame := reader.wait_for_frame():
                latest = timed_frame
                yield timed_frame
        except InputError as caught:
            error = _remove_credentials(str(caught))
        finally:
            reader.stop()
        if error and (latest is None or reader.is_file):
            raise InputError(error)
        if reader.has_duration and not error:
            return
        if latest is not reader.previous:  # A failed attempt does not change why the stream was lost.
            failure = error
        if reader.last_arrival_s - reader.start_s >= _STABLE_CONNECTION_S:
            attempt_count = 0
        attempt_count += 1
        cause = error or f"{_remove_credentials(address)}: the stream was closed."
        if attempt_count > reconnects:
            if failure:
                raise InputError(f"{failure} Stopped after {reconnects} attempts to reconnect (--reconnects).")
            log.warning("%s Stopped after %d attempts to reconnect.", cause, reconnects)
            return
        log.warning("%s Reconnecting, attempt %d of %d.", cause, attempt_count, reconnects)
        time.sleep(max(0, reader.start_s + min(_RETRY_DELAY_S, timeout_s) - time.monotonic()))


def _remove_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def read_first_frame(path: str) -> Frame:
    with open_video(path) as stream:
        return next(decode_frames(stream))[1]
