"""Set-up and tear-down calls, sides with their own arguments, and checks of part of a result."""

import dataclasses
import json

import numpy as np
import pytest
from support import run_farcall

import farcall
from farcall import Side, Step, Workload, placeholder

QUICK = {"number": 2, "repeat": 8}
SOURCE = r"""
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>

    // As FFTW's does, a plan keeps its arrays' addresses, and making one overwrites them.
    typedef struct { float *x, *y; long n; float factor; } Plan;
    Plan* plan(float* x, float* y, long n, float factor) {
      if (factor == 0) return 0;
      for (long i = 0; i < n; ++i) x[i] = y[i] = 99;
      Plan* made = malloc(sizeof(Plan));
      *made = (Plan){x, y, n, factor};
      puts("made");
      return made;
    }
    void execute(Plan* p) { for (long i = 0; i < p->n; ++i) p->y[i] = p->factor * p->x[i]; }
    void execute_on(Plan* p, float* x, float* y) {
      if (x != p->x || y != p->y || x[0] > 50) abort();
      execute(p);
    }
    void execute_in_place(Plan* p, float* x) { execute_on(p, x, x); }
    void destroy(Plan* p) { free(p); puts("destroyed"); }
    void fall(void) { abort(); }

    void twice(const float* x, float* y, long n) { while (n--) y[n] = 2 * x[n]; }
    void twice_counted(const float* x, float* y, long n, long* count) { twice(x, y, *count = n); }
    int scale(long n, float factor, float* y, const float* x) {
      while (n--) y[n] = factor * x[n];
      return 7;
    }

    static float table[3];
    void set_table(const float* values) { memcpy(table, values, sizeof(table)); }
    float look_up(long i) { return table[i]; }

    // They keep the bytes above `least`, and leave different rubbish after them.
    long keep(unsigned char* to, const unsigned char* from, long n, int least) {
      if (least < 0) return -70;
      memset(to, 1, n);
      long kept = 0;
      for (long i = 0; i < n; ++i) if (from[i] > least) to[kept++] = from[i];
      return kept;
    }
    long keep_too(unsigned char* to, const unsigned char* from, long n, int least) {
      const long kept = keep(to, from, n, least);
      memset(to + kept, 2, n - kept);
      return kept;
    }
"""
TWICE = "(x: f32[n], out y: f32[n], n: i64)"
SCALE = "(n: i64, factor: f32, out y: f32[n], x: f32[n]) -> i32"
KEEP = "(out to: u8[n], from: u8[n], n: i64, least: i32) -> i64"
DESTROY = "'destroy:(ptr)' %1"
X = np.arange(8, dtype=np.float32)
BYTES = np.array([5, 50, 9, 70, 60], np.uint8)


def planning(factor, y="%y"):
    return f"plan %x {y} %n {factor}"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("setup") / "k.c"
    path.write_text(SOURCE)
    return path


@pytest.fixture
def planned(source):
    signature = "(p: ptr, x: f32[n], out y: f32[n])"
    arguments = [placeholder(1), X]
    return Workload(
        source, "execute_on", arguments, signature=signature, setup=planning(2), teardown=DESTROY
    )


def test_a_context_is_made_for_the_very_tensors_of_a_call(session, planned, capfd):
    np.testing.assert_array_equal(planned.call(session), 2 * X)
    assert capfd.readouterr().out == "made\ndestroyed\n"


def test_every_worker_of_a_benchmark_makes_and_frees_its_context(session, source, planned, capfd):
    reference = Side(function="twice", signature=TWICE)
    checked = dataclasses.replace(planned, reference=reference)
    for run in (
        lambda: checked.bench(session, budget=0.1),
        lambda: checked.bench(session, threads=1, vary_inputs=True, **QUICK),
        lambda: checked.compare(session, budget=0.3),
        lambda: dataclasses.replace(planned, reference=source).bench(session, **QUICK),
    ):
        assert all(side.result.checks > 0 for side in run()[0].sides)
        lines = capfd.readouterr().out.split()
        assert lines.count("made") == lines.count("destroyed") > 0
    with pytest.raises(farcall.WrongResultError, match="B: execute_on disagrees"):
        checked.compare_all(session, [Side(setup=planning(3))], **QUICK)


def test_a_tensor_that_a_context_knows_is_restored_in_place(session, source):
    job = Workload(
        source,
        "execute_in_place",
        [placeholder(1), X + 1],
        signature="(p: ptr, inout x: f32[n])",
        setup=planning(2, y="%x"),
        expect=2 * (X + 1),
    )
    assert job.bench(session, number=100, repeat=3)[0].sides[0].result.restored == ["x"]


def test_a_function_need_not_be_passed_the_workloads_tensors(session, source):
    execute = session.load(source).function(
        "execute",
        signature="(ptr)",
        inputs="(x: f32[n], out y: f32[n])",
        call_args=[placeholder(1)],
        setup=planning(3),
    )
    np.testing.assert_array_equal(execute(X).numpy(), 3 * X)
    assert execute.bench(X, expect=3 * X, **QUICK).dimensions == {"n": 8}


def test_a_set_up_that_changes_globals_is_replayed(session, source):
    step = Step("set_table", [np.float32([4, 5, 6])], signature="(f32[3])")
    look_up = session.load(source).function("look_up", signature="(i64) -> f32", setup=step)
    assert look_up.bench(2, expect=6.0, threads=1, **QUICK).returned == 6


def test_static_functions_and_their_set_up_share_variables(session, tmp_path):
    (tmp_path / "k.c").write_text("""
        static int base;
        static void start(int x, int* twice) { *twice = 2 * (base = x); }
        int add(int x) { return base + x; }
    """)
    job = Workload(tmp_path / "k.c", "add", [placeholder("1.twice")], setup="start 5 0")
    assert job.call(session) == 15
    assert job.bench(session, threads=1, **QUICK)[0].sides[0].result.returned == 15


def test_sides_share_inputs_by_name(session, source):
    job = Workload(source, "twice", signature=TWICE, dims={"n": [8, 16]}, reference=source)
    all_given = [placeholder("n"), 2, placeholder("y"), placeholder("x")]
    for b in (
        Side(function="scale", signature=SCALE, call_args=[2]),
        Side(function="scale", signature=SCALE.replace("y", "z"), call_args=[2]),
        Side(function="scale", signature="(i64, f32, ptr, ptr) -> i32", call_args=all_given),
    ):
        records = job.compare_all(session, [b], **QUICK)
        assert [record.sides[1].result.dimensions["n"] for record in records] == [8, 16]
        assert records[0].sides[1].result.checks > 0
    with pytest.raises(farcall.WrongResultError, match="B: scale disagrees"):
        job.compare_all(session, [Side(None, "scale", signature=SCALE, call_args=[3])], **QUICK)
    for call_args, message in (
        ([], r"\(factor\) is not among .*it has n, x, y"),
        ([1] * 3, "3 of"),
    ):
        with pytest.raises(farcall.BadArgumentError, match=message):
            job.compare_all(session, [Side(None, "scale", signature=SCALE, call_args=call_args)])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"setup": planning(0)}, farcall.RaisedError, "plan returned null"),
        ({"setup": planning(2, y="%z")}, farcall.BadArgumentError, "no z for %z; it has n, x, y"),
        ({"setup": planning(2, y="%1")}, farcall.BadArgumentError, "there is no %1"),
        ({"setup": "missing"}, farcall.NotFoundError, "the set-up: .*missing"),
        ({"setup": ()}, farcall.BadArgumentError, "%1 needs a set-up call"),
        ({"setup": ""}, farcall.BadArgumentError, "is empty"),
        ({"setup": 3}, farcall.BadArgumentError, "a step must be"),
        ({"setup": "'fall:()'"}, farcall.CrashedError, "SIGABRT"),
        ({"teardown": "'destroy:(ptr)'"}, farcall.BadArgumentError, "the tear-down: destroy"),
        ({"call_args": [1]}, farcall.BadArgumentError, "inputs must say"),
        ({"args": [placeholder(1), X[0]]}, farcall.BadArgumentError, r"argument 1 \(x\) must be"),
        ({"skip": "z"}, farcall.BadArgumentError, "no result 'z'; it has y"),
    ],
)
def test_a_mistake_is_named(session, planned, change, error, message):
    job = dataclasses.replace(planned, **change)
    for run in (job.call, lambda session: job.bench(session, **QUICK)):
        with pytest.raises(error, match=message):
            run(session)


def test_a_side_may_lack_a_number_that_the_workload_gives(session, source):
    signature = "(x: f32[n], out y: f32[n], n: i64, out count: i64)"
    job = Workload(source, "twice_counted", [X], signature=signature, skip="count", expect=2 * X)
    (record,) = job.compare_all(session, [Side(function="twice", signature=TWICE)], **QUICK)
    assert record.sides[1].result.checks > 0


def test_a_set_up_that_fails_half_way_is_torn_down(session, planned, capfd):
    job = dataclasses.replace(planned, setup=[planning(2), planning(2, y="%z")])
    with pytest.raises(farcall.BadArgumentError):
        job.call(session)
    assert capfd.readouterr().out == "made\ndestroyed\n"


def test_an_output_takes_its_length_from_a_result(session, source):
    whole = Workload(source, "keep", [BYTES, 40], signature=KEEP)
    job = dataclasses.replace(whole, lengths={"to": "result"})
    count, kept = job.call(session)
    assert (count, list(kept)) == (3, [50, 70, 60])
    dataclasses.replace(job, skip="result", expect=kept).call(session)
    result = dataclasses.replace(job, reference_function="keep_too").bench(session, **QUICK)
    assert result[0].sides[0].result.returned == 3
    with pytest.raises(farcall.WrongResultError, match="disagrees"):
        dataclasses.replace(whole, reference_function="keep_too").bench(session, **QUICK)
    dataclasses.replace(whole, reference_function="keep_too", skip="to").bench(session, **QUICK)
    with pytest.raises(farcall.BadArgumentError, match="nothing to compare"):
        dataclasses.replace(whole, reference_function="keep_too", skip=[0, 1]).bench(session)
    failing = dataclasses.replace(job, args=[BYTES, -1])
    for run in (failing.call, failing.bench):
        with pytest.raises(farcall.WrongResultError, match="is -70; it may be an error code"):
            run(session)


def test_the_cli_sweeps_a_scalar_over_a_file_and_keeps_each_result(server, source, tmp_path):
    np.save(tmp_path / "bytes.npy", BYTES)
    done = run_farcall(
        *("bench", source, "keep", "@bytes.npy", "--signature", KEEP, "--dim", "least=0,55"),
        *("--repeat", 3, "--length", "to=result", "-o", "out.json", "--server", server.address),
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    assert "returned" in done.stdout
    saved = json.loads((tmp_path / "out.json").read_text())["results"]
    assert [record["returned"] for record in saved] == [5, 2]
    again = run_farcall("report", "out.json", "--format", "json", cwd=tmp_path)
    assert json.loads(again.stdout)["results"] == saved


def test_the_cli_gives_each_side_its_own_calls(server, source):
    done = run_farcall(
        *("compare", source, source, "execute_on:scale", "%1", "--dim", "n=8", "--repeat", 8),
        *("--signature-a", "(p: ptr, x: f32[n], out y: f32[n])"),
        *("--setup-a", planning(2), "--teardown-a", DESTROY),
        *("--signature-b", SCALE, "--args-b", "2"),
        *("--reference", source, "--reference-function", "twice", "--reference-signature", TWICE),
        *("--json", "--server", server.address),
    )
    assert done.returncode == 0, done.stderr
    record = json.loads(done.stdout)
    assert record["arguments"] == ["%1", "f32[8]"]
    assert record["a"]["controls"] == "--setup 'plan %x %y %n 2'"
    assert record["b"]["controls"] == "--args 2"
    assert min(record[side]["checks"] for side in "ab") > 0


CONTEXTS = """
    #include <stdlib.h>
    typedef struct { float value; float *own, *heap; } State;
    void init(State* s, float value) { *s = (State){value, &s->value, malloc(4)}; }
    void change(State* s, float value) { s->value = value; free(s->heap); s->heap = malloc(4096); }
    float get(const State* s) { return *s->own; }
    void release(State* s) { free(s->heap); }
    int create(State** made, float value) {
      if (value < 0) return -3;
      init(*made = malloc(sizeof(State)), value);
      return 0;
    }
"""


def test_a_struct_that_the_caller_makes_stays_where_it_is(load):
    steps = {"setup": ["init {} 3", "change %1 5"], "teardown": "release %1"}
    get = load(CONTEXTS).function("get", **steps)
    assert get(placeholder(1)) == 5
    assert get.bench(placeholder(1), expect=5, **QUICK).checks > 0


def test_a_handle_comes_through_a_pointer_and_must_not_be_null(load):
    module = load(CONTEXTS)
    assert module.function("get", setup="create [null] 4")(placeholder("1.made")) == 4
    with pytest.raises(farcall.RaisedError, match="create left it null, and returned -3"):
        module.function("get", setup="create [null] -1")(placeholder("1.made"))
