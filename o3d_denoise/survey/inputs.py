"""From what the user names to the files that are read and written."""

import glob
import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

from o3d_denoise.io import files

Place = str | os.PathLike[str]

MOST_FILES = 200_000
_MAY_BE_NOTES = (".txt", ".csv")


def pair_up(
    inputs: Place | Iterable[Place], outputs: Sequence[Place], suffix: str | None, overwrite: bool
) -> dict[Path, list[Path]]:
    """Each source, and its target for every output. Fails before any work if one cannot be written."""
    places = [Path(place) for place in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    sources = list({source.resolve(): source for place in places for source in _expanded(place)}.values())
    if not 0 < len(sources) <= MOST_FILES:
        raise ValueError(f"expected from 1 to {MOST_FILES:,} input files, got {len(sources):,}")
    suffix = suffix and "." + suffix.lower().lstrip(".")
    if suffix and suffix not in files.FORMATS:
        raise ValueError(f"unknown format {suffix!r}; expected one of {' '.join(files.FORMATS)}")
    root = Path(os.path.commonpath([os.path.abspath(source.parent) for source in sources]))  # noqa: PTH100
    pairs: dict[Path, list[Path]] = {source: [] for source in sources}
    for output in outputs:
        folder = Path(output)
        is_folder = folder.is_dir() or os.fspath(output).endswith(os.sep)
        if sources == places[:1] and not is_folder:
            if suffix and suffix != folder.suffix.lower():
                raise ValueError(f"{folder}: its suffix is not the format that was asked for, {suffix}")
            pairs[sources[0]].append(folder)
            continue
        if not is_folder and (folder.exists() or folder.suffix.lower() in files.FORMATS):
            raise ValueError(f"{folder}: a folder, a pattern or several files need a folder as their output")
        for source in sources:
            target = folder / Path(os.path.abspath(source)).relative_to(root)  # noqa: PTH100
            pairs[source].append(target.with_suffix(suffix) if suffix else target)
    _check(pairs, overwrite, make_folders=pairs[sources[0]] != list(map(Path, outputs)))
    return pairs


def _expanded(place: Path) -> list[Path]:
    if place.is_dir():
        found = _clouds_among(place.iterdir())
        # Beside real scans, these are most often notes and indexes.
        if (notes := [file for file in found if file.suffix.lower() in _MAY_BE_NOTES]) and notes != found:
            names = ", ".join(file.name for file in notes[:5]) + ", ..." * (len(notes) > 5)
            warnings.warn(f"passing over {names} in {place}; name such files to have them read", stacklevel=2)
            found = [file for file in found if file.suffix.lower() not in _MAY_BE_NOTES]
    elif not place.exists() and any(mark in str(place) for mark in "*?["):
        found = _clouds_among(map(Path, glob.glob(str(place), recursive=True)))  # noqa: PTH207
    else:
        return [place]
    if not found:
        raise ValueError(f"{place}: no point cloud file is there")
    return found


def _clouds_among(paths: Iterable[Path]) -> list[Path]:
    return sorted(
        p
        for p in paths
        if p.suffix.lower() in files.FORMATS and not p.name.startswith(".") and not p.is_dir()
    )


def _check(pairs: dict[Path, list[Path]], overwrite: bool, make_folders: bool) -> None:
    owners = {_identity(source): source for source in pairs if source.exists()}
    taken: dict[Path, Path] = {}
    for source, targets in pairs.items():
        for target in targets:
            if (owner := owners.get(_identity(target)) if target.exists() else None) not in (None, source):
                raise ValueError(
                    f"{target}: is one of the inputs, and would be replaced by the result of {source}"
                )
            if owner and (not overwrite or len(targets) > 1):
                mend = ", or pass --overwrite" if len(targets) == 1 else ""
                raise ValueError(f"{target}: is the input itself; name another file{mend}")
            if target.resolve() in taken:
                raise ValueError(
                    f"{target}: would be written twice, from {taken[target.resolve()]} and {source}"
                )
            taken[target.resolve()] = source
    for target in (target for targets in pairs.values() for target in targets):
        if make_folders:
            target.parent.mkdir(parents=True, exist_ok=True)
        files.check_writable(target, overwrite=True)


def _identity(path: Path) -> tuple[int, int]:
    return path.stat().st_dev, path.stat().st_ino
