"""Time and memory for each state under attack, from 2 million states to 100 million."""

import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from bench.cases import attack_case


def measure(case):
    """In a process of its own, so that the peak of memory is this run's."""
    result = case.verify(max_memory="16G")
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


@pytest.mark.parametrize("weights", [6, 64, 280])
def test_growth(benchmark, record, weights):
    case = attack_case("warehouse", constants=f"WEIGHTS={weights}")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        result, peak = benchmark.pedantic(lambda: pool.submit(measure, case).result(), rounds=1)
    assert result.complete
    states = result.attacked.states
    record(states=states, clean_states=result.clean.states, value=result.attacked.max)
    record(**result.seconds, peak_gib=peak / 2**30, bytes_each=peak / states)


def attacked_value(threads):
    return attack_case("warehouse", constants="WEIGHTS=6").verify(threads=threads).attacked.max


def test_a_second_thread_against_a_second_process(benchmark, record):
    def timed(*threads):
        start = time.perf_counter()
        values.update(pool.map(attacked_value, threads))
        return time.perf_counter() - start

    values = set()
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        timed(1, 1)  # for the imports
        turns = benchmark.pedantic(
            lambda: [(timed(1), timed(2), timed(1, 1)) for _ in range(9)], rounds=1
        )
    assert len(values) == 1
    one, two, both = map(statistics.median, zip(*turns, strict=True))
    record(one=one, two=two, gain=one / two, ceiling=2 * one / both, share=both / two / 2)
