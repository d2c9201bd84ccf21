"""The `surggraph` command. Each subcommand imports what it needs when it runs, so that `--help` is instant."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence

from surggraph.cli.arguments import build_parser
from surggraph.errors import InputError


def _skip_final_collections() -> None:
    """Collecting torch's objects at exit takes a fifth of a short command."""
    if "triton" not in sys.modules:  # Its bindings would report every uncollected object as a leak.
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        atexit.register(_skip_final_collections)
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names need not fit the terminal's encoding.
    log, handler = logging.getLogger("surggraph"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        arguments.run(arguments)
    except InputError as error:
        print(f"surggraph: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        location = f"{error.filename}: " if error.filename else ""
        print(
            f"surggraph: {location}{error.strerror or error}. Check the path, its permissions and the free space.",
            file=sys.stderr,
        )
        return 1
    except KeyboardInterrupt:
        print("surggraph: interrupted. Run the same command to resume.", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
        log.propagate = True
    return 0
