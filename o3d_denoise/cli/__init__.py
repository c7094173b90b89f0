"""The `o3d-denoise` command."""

import argparse
import signal
import sys
import warnings
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from o3d_denoise import __version__
from o3d_denoise.denoising.options import PRECISIONS


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("o3d-denoise", description="Cleans scanned point clouds.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    option = _command(
        commands, "denoise", "take the noise out of a scan's positions, and keep everything else"
    ).add_argument
    option("input", metavar="IN", type=Path, help="a PLY, PCD, LAS, LAZ, XYZ, PTS, CSV or TXT file")
    option("output", metavar="OUT", type=Path, help="the file to write; its suffix picks the format")
    option("--strength", type=float, default=1.0, help="the share of each move to make, 0 to 1 (default: 1)")
    option("--along-normals", action="store_true", help="move points only across the surface")
    option("--normals", action="store_true", help="add normals if the file has none")
    option("--overwrite", action="store_true", help="allow OUT to be the input file itself")
    option("-q", "--quiet", action="store_true", help="show no progress and no summary")
    _model_options(option, "auto")

    option = _command(commands, "evaluate", "measure a cloud against a clean cloud or a mesh").add_argument
    option("result", metavar="RESULT", type=Path, help="the cloud to score")
    option(
        "--reference",
        metavar="CLOUD_OR_MESH",
        type=Path,
        action="append",
        required=True,
        help="a cloud, or a PLY, OBJ, OFF, STL or GLB mesh; give it twice for one of each",
    )
    option("--json", action="store_true", help="print one JSON object")

    option = _command(
        commands, "demo", "clean a noisy shape, and save a before-and-after picture"
    ).add_argument
    option(
        "output",
        metavar="PNG",
        nargs="?",
        type=Path,
        default=Path("o3d-denoise-demo.png"),
        help="default: %(default)s",
    )

    _command(commands, "doctor", "show what is installed, which device is used and why")

    actions = _command(commands, "engine", "build, inspect or time TensorRT engines").add_subparsers(
        dest="action", required=True, metavar="ACTION"
    )
    option = _command(actions, "build", "build a model's engine ahead of its first use").add_argument
    option(
        "--output", dest="engines", metavar="DIR", type=Path, help="the folder for it (default: the cache)"
    )
    option("--profile", metavar="JSON", type=Path, help="size limits, as in engines/profiles")
    _model_options(option, "cuda", with_folder=False)
    option = _command(actions, "inspect", "describe engines without loading them").add_argument
    option("path", nargs="?", type=Path, help="an engine, or a folder of them (default: the cache)")
    option = _command(actions, "bench", "compare the GPU's results and times with the CPU's").add_argument
    option("--points", type=int, nargs="+", default=[50_000, 307_200], metavar="N", help="the cloud sizes")
    _model_options(option, "cuda")
    return parser


def _command(commands: Any, name: str, about: str) -> argparse.ArgumentParser:
    return commands.add_parser(name, help=about, description=about)


def _model_options(option: Callable[..., object], device: str, with_folder: bool = True) -> None:
    option("--model", default="fast", help="'fast' (default), 'light', or an ONNX file")
    option(
        "--device",
        default=device,
        help="auto, cpu, cuda or cuda:N (default: %(default)s)"
        if device == "auto"
        else "cuda (default) or cuda:N",
    )
    option("--precision", choices=PRECISIONS, default="float32", help="on a GPU (default: float32)")
    if with_folder:
        option("--engines", metavar="DIR", type=Path, help="a folder of engines to use in place of the cache")


def main(arguments: list[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    # As an interrupt, a request to terminate lets a half-written file be removed.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(str(message))
            import_module(f"{__name__}.{options.command}").run(options)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except MemoryError:
        return _fail("ran out of memory")
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ValueError, RuntimeError) as error:
        return _fail(str(error))
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _fail(message: str, status: int = 1) -> int:
    _say(message)
    return status


def _say(message: str) -> None:
    """One line, whatever control characters a file's name or content brought into it."""
    print("o3d-denoise:", "".join(c if c.isprintable() else " " for c in message), file=sys.stderr)
