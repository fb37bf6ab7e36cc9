"""A bounded queue whose workers batch items across calls."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from labelsieve.errors import CancelledError, LabelsieveError, OverloadedError, UnavailableError
from labelsieve.rpc import metrics

Item = TypeVar("Item")
Result = TypeVar("Result")

log = logging.getLogger(__name__)
_POLL_SECONDS = 0.1
_BATCHES_A_TURN = 8


@dataclass(frozen=True, kw_only=True)
class Policy:
    """How much a `Batcher` does at once, and how much it lets wait."""

    workers: int = 1
    batch: int
    """The most units of work in a batch. An item that costs more goes alone."""
    share: bool = False
    """Spread a short queue over all the workers, instead of making one batch of it."""
    capacity: int
    """The most items that may wait. No call counts as more than half, so none fills it alone."""
    patience: float = 300
    """The seconds after which a batch counts as hung."""


@dataclass(eq=False)
class _Call(Generic[Item, Result]):
    items: Sequence[Item]
    cost: int
    active: Callable[[], bool]
    taken: int = 0
    turns: int = 0
    results: dict[int, Result] = field(default_factory=dict)
    error: LabelsieveError | None = None
    done: threading.Event = field(default_factory=threading.Event)


class Batcher(Generic[Item, Result]):
    """Runs `process`, which gives one result for each item, on batches in order of arrival.

    A batch is whatever has gathered while the workers were busy, so a lone call never waits.
    A long call goes to the back of the queue every few batches, so that short ones get through.
    If `process` raises `MemoryError`, the batch is halved and tried again.
    """

    def __init__(
        self, process: Callable[[list[Item]], Sequence[Result]], policy: Policy, *, service: str
    ) -> None:
        self._process, self._policy, self._service = process, policy, service
        self._queue: deque[_Call[Item, Result]] = deque()
        self._changed = threading.Condition()
        self._items = 0
        self._closed = self._failing = False
        self._busy_since: list[float | None] = [None] * policy.workers
        self._workers = [
            threading.Thread(target=self._work, args=(n,), name=f"{service}-{n}", daemon=True)
            for n in range(policy.workers)
        ]
        for worker in self._workers:
            worker.start()

    def run(
        self, items: Sequence[Item], active: Callable[[], bool], *, cost: int = 1
    ) -> list[Result]:
        """The result of each item, which costs `cost` units.

        Raises `OverloadedError` at once if the queue is full, `CancelledError` when `active`
        turns false, and `UnavailableError` if a worker fails, dies or hangs.
        """
        if not items:
            return []
        call: _Call[Item, Result] = _Call(items, cost, active)
        self._admit(call)
        while not call.done.wait(_POLL_SECONDS):
            if not active():
                self._fail(call, CancelledError("the caller has gone"))
            elif not self._working():
                self._fail(call, self._stopped())
        if call.error:
            raise call.error
        return [call.results[position] for position in range(len(items))]

    def healthy(self) -> bool:
        """False if a worker has died or hangs, or if the last batch failed."""
        return self._working() and not self._failing

    def close(self) -> None:
        """End the workers once their present batches are done."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        if self._working():
            for worker in self._workers:
                worker.join(self._policy.patience)

    def _working(self) -> bool:
        overdue = time.monotonic() - self._policy.patience
        return all(worker.is_alive() for worker in self._workers) and all(
            since is None or since > overdue for since in self._busy_since
        )

    def _stopped(self) -> UnavailableError:
        return UnavailableError(f"a model worker of {self._service} has stopped: restart it")

    def _admit(self, call: _Call[Item, Result]) -> None:
        if not self._working():
            raise self._stopped()
        with self._changed:
            most = self._policy.capacity
            waiting = (min(len(each.items) - each.taken, most / 2) for each in (*self._queue, call))
            if sum(waiting) > most:
                raise OverloadedError(f"the queue of {self._service} is full: retry after a pause")
            self._queue.append(call)
            self._items += len(call.items)
            metrics.QUEUE_DEPTH.labels(self._service).inc(len(call.items))
            self._changed.notify(len(call.items))

    def _advance(self, call: _Call[Item, Result], count: int) -> None:
        """Take `count` of a call's items off the queue. The lock must be held."""
        call.taken += count
        self._items -= count
        metrics.QUEUE_DEPTH.labels(self._service).dec(count)
        if call.taken == len(call.items):
            self._queue.remove(call)
        elif call.taken * call.cost >= (call.turns + 1) * _BATCHES_A_TURN * self._policy.batch:
            call.turns += 1
            self._queue.rotate(-1)

    def _fail(self, call: _Call[Item, Result], error: LabelsieveError) -> None:
        with self._changed:
            if left := len(call.items) - call.taken:
                self._advance(call, left)
            if not call.done.is_set():
                call.error = error
                call.done.set()

    def _take(self) -> list[tuple[_Call[Item, Result], int]]:
        """The next batch, as calls and positions. The lock must be held."""
        batch: list[tuple[_Call[Item, Result], int]] = []
        room = self._policy.batch
        if self._policy.share:
            room = min(room, -(-self._items // self._busy_since.count(None)) * self._queue[0].cost)
        while self._queue and (room >= self._queue[0].cost or not batch):
            call = self._queue[0]
            if not call.active():
                self._fail(call, CancelledError("the caller has gone"))
                continue
            count = min(max(room // call.cost, 1), len(call.items) - call.taken)
            batch += [(call, call.taken + offset) for offset in range(count)]
            room -= count * call.cost
            self._advance(call, count)
        return batch

    def _work(self, number: int) -> None:
        while True:
            with self._changed:
                self._busy_since[number] = None
                self._changed.wait_for(lambda: self._queue or self._closed)
                if self._closed:
                    return
                batch = self._take()
                self._busy_since[number] = time.monotonic()
                if self._queue:
                    self._changed.notify()
            if batch:
                self._attempt(batch)
            del batch  # An idle worker must not keep a call's images alive.

    def _attempt(self, batch: list[tuple[_Call[Item, Result], int]]) -> None:
        items = [call.items[position] for call, position in batch]
        try:
            results = fitting(self._process, items, self._service)
        except MemoryError:
            error: LabelsieveError = OverloadedError(
                f"{self._service} has too little memory for one item: free some, then retry"
            )
        except Exception as cause:
            log.exception("a batch of %s failed", self._service)
            self._failing = True
            error = UnavailableError(f"the model of {self._service} failed: {cause}")
        else:
            self._failing = False
            with self._changed:
                for (call, position), result in zip(batch, results, strict=True):
                    call.results[position] = result
                    if len(call.results) == len(call.items):
                        call.done.set()
            return
        for call in {call for call, _ in batch}:
            self._fail(call, error)


def fitting(process: Callable[[Any], Any], items: Any, service: str) -> list[Any]:
    """The results of `process`, run on halves of `items` for as long as it raises `MemoryError`."""
    try:
        return list(process(items))
    except MemoryError:
        metrics.ERRORS.labels(service, "OUT_OF_MEMORY").inc()
        if len(items) == 1:
            raise
    # Outside the handler, whose traceback would keep the failed batch's memory in use.
    half = len(items) // 2
    return fitting(process, items[:half], service) + fitting(process, items[half:], service)
