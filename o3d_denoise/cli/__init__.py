"""The `o3d-denoise` command."""

import signal
import sys
import warnings
from importlib import import_module
from pathlib import Path

from o3d_denoise import FilesFailed
from o3d_denoise.cli.arguments import parser


def main(arguments: list[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    # As an interrupt, a request to terminate lets a half-written file be removed.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(str(message))
            import_module(f"{__name__}.{options.command}").run(options)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except MemoryError:
        return _fail("ran out of memory")
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except FilesFailed as error:
        for cause in error.causes:
            say(cause)
        total = len(error.causes) + len(error.report.written) + len(error.report.skipped)
        return _fail(f"{len(error.causes):,} of {total:,} files failed") if total > 1 else 1
    except (ValueError, RuntimeError) as error:
        return _fail(str(error))
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _fail(message: str, status: int = 1) -> int:
    say(message)
    return status


def say(message: str) -> None:
    """One line, whatever control characters a file's name or content brought into it."""
    print("o3d-denoise:", printable(message), file=sys.stderr)


def printable(message: str) -> str:
    return "".join(c if c.isprintable() else " " for c in message)


def say_left_out(target: Path, left_out: list[str]) -> None:
    if left_out:
        say(f"{target} has no place for {', '.join(left_out)}")
