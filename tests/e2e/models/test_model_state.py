"""A model's variables are never reset unannounced, and a benchmark leaves them alone."""

import numpy as np
import pytest
from e2e.models.builder import Model
from support import module_path

import farcall

ONES = np.ones((1, 4), np.float32)


def accumulator():
    """Adds its input to a variable, and returns the sum."""
    m = Model()
    x = m.input("x", [-1, 4])
    options = m.new("VarHandleOptions", container="", sharedName="sum")
    handle = m.op("VAR_HANDLE", [], m.tensor("handle", [], "resource"), options=options)
    m.op("CALL_ONCE", [], options=m.new("CallOnceOptions", initSubgraphIndex=1))
    before = m.op("READ_VARIABLE", [handle], m.tensor("before", [1, 4]))
    after = m.op("ADD", [before, x], m.tensor("after", [-1, 4]))
    m.op("ASSIGN_VARIABLE", [handle, after])
    m.returns(after)
    m.subgraph()
    handle = m.op("VAR_HANDLE", [], m.tensor("handle", [], "resource"), options=options)
    m.op("ASSIGN_VARIABLE", [handle, m.constant("zeros", 0 * ONES)])
    return m


def test_a_benchmark_has_variables_of_its_own(load):
    main = load(accumulator())["main"]
    assert main(ONES).numpy()[0, 0] == 1
    assert main.bench(ONES, reference=main, budget=0.2).checks > 1
    assert main.bench(ONES, expect=ONES, number=2, repeat=3).checks > 0
    assert main(ONES).numpy()[0, 0] == 2


def test_another_shape_does_not_reset_the_variables(load):
    model = load(accumulator())
    main = model["main"]
    main(ONES)
    with pytest.raises(farcall.LostError, match="another shape would reset them"):
        main(np.ones((2, 4), np.float32))
    assert main(ONES).numpy()[0, 0] == 2
    assert model.function("main")(ONES).numpy()[0, 0] == 1


def test_a_crash_loses_only_a_model_that_has_run(session, load):
    used, unused = load(accumulator())["main"], load(accumulator())["main"]
    used(ONES)
    unused.bench(ONES, number=1, repeat=3)
    with pytest.raises(farcall.CrashedError):
        session.load(module_path("faults"))["aborts"]()
    with pytest.raises(farcall.LostError, match="main had changed its variables"):
        used(ONES)
    assert unused(ONES).numpy()[0, 0] == 1
