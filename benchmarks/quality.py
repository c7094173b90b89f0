"""The PD-LTS paper's tables for any model, beside the published rows and the classical filters."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import o3d_denoise
from benchmarks import baselines, published, punet
from benchmarks.baselines import Filter
from benchmarks.common import parser, print_table
from benchmarks.punet import Case
from o3d_denoise import metrics
from o3d_denoise.arrays import Floats

PEERS = {"mls": "Open3D `smooth_mls`", "bilateral": "Open3D `smooth_bilateral`", "jet": "Jet", "wlop": "WLOP"}
METRICS: dict[str, Callable[[Floats, Case], float]] = {
    "cd": lambda result, case: metrics.chamfer(result, case.clean),
    "p2m": lambda result, case: metrics.papers_p2m(result, case.triangles),
    "exact": lambda result, case: metrics.point_to_mesh(result, case.triangles),
    "uniformity": lambda result, case: metrics.uniformity(result, case.clean),
}


def scores(clean_up: Filter, cases: list[Case], names: list[str]) -> Floats:
    results = ((clean_up(case.noisy), case) for case in cases)
    return np.mean([[METRICS[name](*result) for name in names] for result in results], axis=0)


def best_peer(name: str, count: int, level: float, cases: list[Case]) -> Filter:
    """Tuned on every fifth test shape, which favours the peer."""
    return baselines.tuned(
        *baselines.first_guesses(count, level)[name], lambda f: scores(f, cases[::5], ["cd"])[0]
    )


def rows(kind: str, columns: list[tuple[int, float]], options: Namespace) -> Iterator[list[str]]:
    data = [punet.cases(options.punet, kind, *column) for column in columns]

    def row(label: str, filters: list[Filter]) -> list[str]:
        cells = (scores(*job, options.metrics) for job in zip(filters, data, strict=True))
        return [label, *(" / ".join(f"{value:.2f}" for value in cell) for cell in cells)]

    if options.noisy:
        yield row("Noisy", [np.asarray] * len(data))
    for model in options.model:
        yield row(f"`{model}`", [partial(o3d_denoise.denoise, model=model)] * len(data))
    for name in options.peers:
        yield row(
            PEERS[name],
            [best_peer(name, *column, cases) for column, cases in zip(columns, data, strict=True)],
        )
    for label, figures in published.ROWS[kind].items():
        table = np.reshape(figures.split(), (len(punet.COUNTS), len(punet.LEVELS), 2))
        pairs = (table[punet.COUNTS.index(count), punet.LEVELS.index(level)] for count, level in columns)
        named = (dict(zip(("cd", "p2m"), pair, strict=True)) for pair in pairs)
        yield [
            f"{label}, published",
            *(" / ".join(cell.get(name, "-") for name in options.metrics) for cell in named),
        ]


if __name__ == "__main__":
    command = parser(__doc__, model=False, punet="the folder that holds PUNet/ and examples/")
    option = command.add_argument
    option("--model", nargs="*", default=["fast"], help="shipped models or ONNX files")
    option("--noise", nargs="+", choices=punet.NOISES, default=punet.NOISES)
    option("--points", nargs="+", type=int, choices=punet.COUNTS, default=punet.COUNTS)
    option("--metrics", nargs="+", choices=METRICS, default=["cd", "p2m"], help="default: cd p2m")
    option(
        "--peers", nargs="*", choices=PEERS, default=list(PEERS), help="their settings are searched, slowly"
    )
    option("--no-noisy", dest="noisy", action="store_false", help="leave out the row of the input")
    arguments = command.parse_args()
    chosen = [(count, level) for count in arguments.points for level in punet.LEVELS]
    for noise in arguments.noise:
        title = f"{noise.capitalize()}: {' / '.join(arguments.metrics)}"
        print_table(
            [title, *(f"{n // 1000}K {100 * level:g}%" for n, level in chosen)],
            rows(noise, chosen, arguments),
        )
