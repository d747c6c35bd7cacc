"""Time and memory for each transition over a tenfold growth, up to 20 million states."""

import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

import feint
from bench.cases import attack_case
from feint.support.limits import resident_memory


def measure(case):
    """In a process of its own, so that the peak of memory is this run's."""
    attack_case("taxi", features="fuel").verify()  # imports are no part of the growth
    idle = resident_memory()
    result = case.verify(max_memory="16G")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    # The shortcuts leave out only the loops of decided states, so this is the model just solved.
    built = feint.build(*case.load(), feint.Threat(case.features, case.epsilon))
    return result, built.transitions, idle, peak


@pytest.mark.parametrize("weights", [6, 64])
def test_growth(benchmark, record, weights):
    case = attack_case("warehouse", constants=f"WEIGHTS={weights}")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        result, transitions, idle, peak = benchmark.pedantic(
            lambda: pool.submit(measure, case).result(), rounds=1
        )
    assert result.complete
    record(states=result.attacked.states, transitions=transitions, value=result.attacked.max)
    record(**result.seconds, peak_gib=peak / 2**30)
    record(
        nanoseconds_each=1e9 * result.seconds["total"] / transitions,
        bytes_each=(peak - idle) / transitions,
    )
