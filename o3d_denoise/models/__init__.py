"""The shipped ONNX files."""

import os
from pathlib import Path

_FOLDER = Path(__file__).parent


def locate(model: str | os.PathLike[str]) -> Path:
    """The file behind a shipped model's name, or behind a path."""
    shipped = {file.stem: file for file in sorted(_FOLDER.glob("*.onnx"))}
    if isinstance(model, str) and model in shipped:
        return shipped[model]
    if model == "heavy" and not Path(model).is_file():
        raise ValueError(
            "no 'heavy' weights are shipped yet. In a checkout, train them with `python -m export train "
            "MESHES --model heavy --run DIR`, or convert the PD-LTS authors' with `python -m export convert "
            "CHECKPOINT heavy.onnx`. Then give the path of the ONNX file as the model"
        )
    if not Path(model).is_file():
        names = ", ".join(map(repr, shipped))
        raise ValueError(f"model must be {names} or the path of an ONNX file, got {os.fspath(model)!r}")
    return Path(model)
