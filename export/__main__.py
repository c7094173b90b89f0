"""python -m export: train a model, or export a checkpoint to ONNX."""

import argparse
import sys
from pathlib import Path


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m export", description="Train and export o3d-denoise models.")
    commands = parser.add_subparsers(dest="command", required=True)
    train = commands.add_parser("train", help="train or fine-tune; run it again to resume")
    option = train.add_argument
    option("meshes", nargs="*", type=Path, help="meshes, or folders of them (a resumed run needs none)")
    option(
        "--run", dest="folder", type=Path, required=True, help="folder for data, checkpoint and model.onnx"
    )
    option("--model", help="fast (the default), light or heavy")
    option(
        "--set", dest="changes", nargs="+", default=[], metavar="NAME=VALUE", help="the network's settings"
    )
    option("--minutes", type=float, help="the whole run's budget, over all resumes (default: 60)")
    option("--pause-after", type=float, metavar="MINUTES", help="save and stop this soon, to resume later")
    option("--from", dest="start_from", metavar="MODEL", help="fine-tune a shipped model or an exported file")
    option("--exclude", nargs="*", default=[], metavar="NAME", help="meshes to leave out, without suffix")
    option("--generated", type=int, default=80, metavar="N", help="procedural shapes to add (default: 80)")
    option("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    option("--crop", type=int, metavar="N", help="points in a crop; half hold twice as many")
    option("--batch", type=int, help="crops for each worker's step (default: 4 on a CPU)")
    option("--workers", type=int, help="processes on a CPU (default: one for each core)")
    option("--no-compile", dest="compile", action="store_false", help="slower, but needs no C++ compiler")
    convert = commands.add_parser("convert", help="export our checkpoint, or the PD-LTS authors', to ONNX")
    convert.add_argument("checkpoint", type=Path)
    convert.add_argument("output", type=Path)
    return parser


def main(arguments: list[str] | None = None) -> None:
    options = vars(_parser().parse_args(arguments))
    # After parsing, so that --help does not wait for PyTorch.
    from export.checkpoints import network_from
    from export.training.run import Run

    try:
        if options.pop("command") == "train":
            Run(**options).train()
        else:
            from export import onnx_model

            onnx_model.export(network_from(options["checkpoint"]), options["output"])
    except (ValueError, OSError) as error:
        sys.exit(f"export: {error}")


if __name__ == "__main__":
    main()
