"""Threads for the stages of extraction. FFmpeg, ONNX Runtime and torch release the GIL while they compute."""

import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

_MAX_DECODER_COUNT = 32  # One Python process cannot feed more.
_POOL_NAME = "surggraph-pool"


def count_decoders(process_count: int = 1) -> int:
    """Return this process's share of the cores, among `process_count` or among those that torchrun started."""
    process_count = max(process_count, int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    return min(max(1, (os.process_cpu_count() or 1) // process_count), _MAX_DECODER_COUNT)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> Generator[Result]:
    """Like `map`, with results in order. At most 1.5 `thread_count` + 1 items are in progress, which bounds memory."""
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(thread_count, _POOL_NAME)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            while pending and (len(pending) > thread_count * 3 // 2 or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def is_pool_thread() -> bool:
    """Return whether `map_in_threads` runs this thread, in which case its other threads occupy the other cores."""
    return threading.current_thread().name.startswith(_POOL_NAME)


def prefetch_items[Item](generate: Callable[[], Iterable[Item]], buffer_size: int = 2) -> Generator[Item]:
    """Yield the items of `generate()`, which runs up to `buffer_size` items ahead. Its exceptions are re-raised."""
    buffer: queue.Queue[tuple[Any, BaseException | None]] = queue.Queue(buffer_size)
    is_stopped = threading.Event()

    def produce() -> None:
        try:
            for item in generate():
                if is_stopped.is_set():
                    return
                buffer.put((item, None))
            raise StopIteration
        except BaseException as error:
            if not is_stopped.is_set():
                buffer.put((None, error))

    thread = threading.Thread(target=produce, daemon=True)
    thread.start()
    try:
        while True:
            item, error = buffer.get()
            if isinstance(error, StopIteration):
                return
            if error:
                raise error
            yield item
    finally:
        is_stopped.set()
        while not buffer.empty():
            buffer.get_nowait()
        thread.join()
