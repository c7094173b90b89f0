"""Runs units here, or on the workers of a Dask cluster. They are the same units either way."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from o3d_denoise.arrays import Array
from o3d_denoise.progress import Advance
from o3d_denoise.survey.task import Outcome, Task
from o3d_denoise.survey.units import Units

WAITING_FOR_EACH_WORKER = 2
PATIENCE = 60  # seconds, for a cluster's first worker


@dataclass
class Order:
    units: Units
    number: int
    shared: Any
    share: float  # of the whole job


def run_here(task: Task, orders: Iterable[Order], advance: Advance) -> Iterator[tuple[Order, Outcome]]:
    for order in orders:
        with task.model() as model:
            records = order.units.records(order.number)
            outcome = task.run(model, records, order.shared, lambda done: advance(done * order.share))  # noqa: B023
        del records
        yield order, outcome


def run_on_cluster(
    task: Task, orders: Iterable[Order], advance: Advance, scheduler: Any
) -> Iterator[tuple[Order, Outcome]]:
    """The points travel with each order, so workers need no shared disk, and a lost order is run again."""
    try:
        import distributed
    except ImportError:
        raise RuntimeError("a scheduler needs Dask; run `pip install 'o3d-denoise[dask]'`") from None
    with ExitStack() as stack:
        is_open = isinstance(scheduler, distributed.Client)
        client = (
            scheduler if is_open else stack.enter_context(distributed.Client(scheduler, set_as_default=False))
        )
        try:
            client.wait_for_workers(1, PATIENCE)
        except TimeoutError:
            raise RuntimeError(f"no worker joined the cluster within {PATIENCE} s") from None
        running: dict[Any, Order] = {}
        stack.callback(lambda: client.cancel(list(running)))
        waiting, finished = iter(orders), distributed.as_completed(loop=client.loop)
        while True:
            while len(running) < WAITING_FOR_EACH_WORKER * max(1, len(client.nthreads())) and (
                order := next(waiting, None)
            ):
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Sending large graph")
                    future = client.submit(
                        _work, _Parcel(task, order.units.records(order.number), order.shared), pure=False
                    )
                running[future] = order
                finished.add(future)
            if not running:
                return
            order = running.pop(future := next(finished))
            try:
                outcome = future.result()
            except (distributed.KilledWorker, distributed.CancelledError, ImportError) as error:
                raise RuntimeError(f"the cluster failed; run again to resume ({error})") from error
            advance(order.share)
            yield order, outcome


class _Parcel:
    """Dask would take dataclasses and tuples apart, to look for futures in them."""

    def __init__(self, task: Task, records: Array, shared: Any) -> None:
        self.task, self.records, self.shared = task, records, shared


def _work(parcel: _Parcel) -> Outcome:
    with parcel.task.model(is_remote=True) as model:
        return parcel.task.run(model, parcel.records, parcel.shared, lambda _: None)
