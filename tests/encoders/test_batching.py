import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelsieve.errors import CancelledError, OverloadedError, UnavailableError
from labelsieve.rpc import metrics
from labelsieve.rpc.batching import Batcher, Policy
from tests.support.processes import wait_for


def waiting():
    return True


class Gated:
    """A batcher whose worker is held on the item "first" until `open` is called."""

    def __init__(self, name, **policy):
        self.batches, self.gate, self.pool = [], threading.Event(), ThreadPoolExecutor(8)
        self.depth = metrics.QUEUE_DEPTH.labels(name)._value.get
        self.batcher = Batcher(self.process, Policy(**policy), service=name)
        self.first = self.pool.submit(self.batcher.run, ["first"], waiting)
        wait_for(lambda: self.batches, "the first batch")

    def process(self, items):
        self.batches.append(items)
        self.gate.wait()
        return [item * 2 for item in items]

    def queue(self, items, active=waiting, **options):
        before = self.depth()
        future = self.pool.submit(self.batcher.run, items, active, **options)
        wait_for(lambda: self.depth() > before, "the call to be queued")
        return future


@pytest.fixture
def gated(request):
    made = []
    yield lambda **policy: made.append(Gated(request.node.name, **policy)) or made[0]
    made[0].gate.set()
    made[0].batcher.close()


def test_calls_that_wait_together_share_batches(gated):
    held = gated(batch=4, capacity=10)
    futures = [held.queue([1]), held.queue([2, 3]), held.queue([4, 5]), held.queue([6], cost=9)]
    held.gate.set()
    assert [future.result() for future in futures] == [[2], [4, 6], [8, 10], [12]]
    assert held.batches[1:] == [[1, 2, 3, 4], [5], [6]]


def test_a_full_queue_sheds_and_recovers(gated):
    held = gated(batch=4, capacity=4)
    queued = [held.queue([1, 2]), held.queue([3])]
    with pytest.raises(OverloadedError):
        held.batcher.run([4, 5], waiting)
    held.gate.set()
    assert [future.result() for future in queued] == [[2, 4], [6]]
    assert held.batcher.run(range(9), waiting) == list(range(0, 18, 2))
    assert held.depth() == 0


def test_a_long_call_neither_shuts_out_a_short_one_nor_holds_it_up(gated):
    held = gated(batch=2, capacity=10)
    long, short = held.queue(range(1000)), held.queue(["short"])
    held.gate.set()
    assert long.result() == list(range(0, 2000, 2))
    assert short.result() == ["shortshort"]
    assert any("short" in batch for batch in held.batches[:12])


def test_work_whose_caller_has_gone_is_dropped(gated):
    held, gone = gated(batch=4, capacity=3), threading.Event()
    dropped = held.queue([1, 2, 3], lambda: not gone.is_set())
    gone.set()
    with pytest.raises(CancelledError):
        dropped.result()
    kept = held.queue([4])
    held.gate.set()
    assert kept.result() == [8]
    assert held.batches[1:] == [[4]]


def test_a_hung_worker_is_unhealthy_and_frees_its_callers(gated):
    held = gated(batch=1, capacity=3, patience=0.2)
    with pytest.raises(UnavailableError):
        held.first.result()
    assert not held.batcher.healthy()
    held.gate.set()
    wait_for(held.batcher.healthy, "recovery")
    assert held.batcher.run([1], waiting) == [2]


def test_a_failing_model_is_unhealthy_until_a_batch_succeeds():
    batcher = Batcher(
        lambda items: [1 / n for n in items], Policy(batch=2, capacity=9), service="t"
    )
    with pytest.raises(UnavailableError, match="division by zero"):
        batcher.run([0], waiting)
    assert not batcher.healthy()
    assert batcher.run([2], waiting) == [0.5]
    assert batcher.healthy()
    batcher.close()


@given(
    st.lists(st.integers(0, 20), max_size=6), st.integers(1, 3), st.integers(1, 8), st.booleans()
)
def test_each_call_gets_its_own_results_however_little_fits(sizes, workers, fits, share):
    def process(items):
        if len(items) > fits:
            raise MemoryError
        return items

    batcher = Batcher(
        process, Policy(workers=workers, batch=8, capacity=999, share=share), service="t"
    )
    calls = [[(call, n) for n in range(size)] for call, size in enumerate(sizes)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda items: batcher.run(items, waiting), calls)) == calls
    batcher.close()
