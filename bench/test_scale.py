"""Time and memory for each state under attack, from 2 million states to 100 million."""

import resource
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
