"""Both samplers find where the time goes, in all threads and libraries, and harm no function."""

import shlex
import sys
from pathlib import Path

import pytest
from known_profiles import SHARES, line_of

import farcall

pytestmark = pytest.mark.plain_build

SPIN = "for (volatile long i = 0; i < n; ++i) {}"


@pytest.fixture(params=["perf", "timer"])
def sampler(request, profile):
    if request.param == "perf":
        try:
            profile("void f(void) {}", "f", sampler="perf", duration=0.001, budget=0.001)
        except farcall.UnsupportedError as why:
            pytest.skip(str(why))
    return request.param


def own(found):
    return {each.name: each.share for each in found.functions}


def total(found):
    return {each.name: each.total_share for each in found.functions}


def test_known_shares_are_found_within_three_points(profile, sampler):
    found = profile(SHARES, "all", 1.0, 200_000, sampler=sampler, duration=15)
    assert found.sampler == sampler
    assert [each.name for each in found.functions[:3]] == ["six", "three", "one"]
    assert [each.share for each in found.functions[:3]] == pytest.approx([0.6, 0.3, 0.1], abs=0.03)
    assert [each.inlined for each in found.functions[:3]] == [False, False, True]
    assert total(found)["all"] + own(found).get("[farcall]", 0) > 0.999
    assert sum(own(found).values()) == pytest.approx(1)

    lines = [line_of(SHARES, text) for text in ("< 6 * n", "< 3 * n", "i < n")]
    assert [each.line for each in found.lines[:3]] == lines
    assert [each.share for each in found.lines[:3]] == pytest.approx([0.6, 0.3, 0.1], abs=0.03)
    assert found.lines[0].text.startswith("for (long i = 0; i < 6 * n")
    assert [(each.line, each.is_loop) for each in found.hot_code] == [(n, True) for n in lines]


def test_calls_that_last_as_long_as_the_period_get_their_true_shares(profile, sampler):
    # The clock keeps each part of a call at the same place in every period of 2 ms.
    source = """
    #include <time.h>
    static inline int is_early(void) {
      struct timespec now;
      clock_gettime(CLOCK_MONOTONIC, &now);
      return now.tv_nsec % 2000000 < 1400000;
    }
    __attribute__((noinline)) void early(void) { while (is_early()) {} }
    __attribute__((noinline)) void late(void) { while (!is_early()) {} }
    void f(void) { for (int i = 0; i < 50; ++i) early(), late(); }"""
    found = profile(source, "f", sampler=sampler, duration=1.5, number=1, repeat=1)
    assert total(found)["early"] == pytest.approx(0.7, abs=0.12)


def test_the_hot_loop_is_found_on_aarch64(profile, arm_server):
    with farcall.connect(arm_server.address) as arm:
        found = profile(SHARES, "all", 1.0, 20_000, on=arm, duration=1)
    assert found.sampler == "timer"
    hot = found.hot_code[0]
    assert (hot.function, hot.is_loop, hot.line) == ("six", True, line_of(SHARES, "< 6 * n"))
    assert any(each.text.startswith("fmadd s") for each in hot.instructions)
    assert total(found)["all"] > 0.9


def test_a_timer_takes_over_where_perf_is_forbidden(profile, start_server):
    launcher = shlex.join([sys.executable, str(Path(__file__).with_name("without_perf.py"))])
    with farcall.connect(start_server("--worker-launcher", launcher).address) as confined:
        found = profile(SHARES, "all", 1.0, 20_000, on=confined)
        assert (found.sampler, found.functions[0].name) == ("timer", "six")
        assert found.notes[0].startswith("a timer took the samples, because")
        assert "forbids perf_event_open" in found.why_no_counters
        with pytest.raises(farcall.UnsupportedError, match="perf_event_open"):
            profile(SHARES, "all", 1.0, 20_000, on=confined, sampler="perf")


def test_a_pool_of_threads_is_sampled(profile, sampler):
    source = f"""
    #include <omp.h>
    __attribute__((noinline)) void leader(long n) {{ {SPIN} }}
    __attribute__((noinline)) void helper(long n) {{ n += 1; {SPIN} }}
    void f(long n) {{
      #pragma omp parallel num_threads(2)
      omp_get_thread_num() == 0 ? leader(n) : helper(n);
    }}"""
    shares = own(profile(source, "f", 20_000_000, cflags="-fopenmp", sampler=sampler, duration=0.5))
    assert 0.25 < shares["helper"] / (shares["leader"] + shares["helper"]) < 0.75


def test_threads_that_live_for_less_than_a_period_are_sampled(profile, sampler):
    source = f"""
    #include <pthread.h>
    static void* brief(void* count) {{ long n = (long)count; {SPIN} return 0; }}
    void f(long n) {{
      pthread_t thread;
      pthread_create(&thread, 0, brief, (void*)n);
      pthread_join(thread, 0);
    }}"""
    assert profile(source, "f", 500_000, sampler=sampler, duration=0.6).functions[0].name == "brief"


def test_a_thread_that_blocks_signals_is_accounted_for(profile, sampler):
    source = f"""
    #include <pthread.h>
    #include <semaphore.h>
    #include <signal.h>
    static sem_t asked, done;
    static void* serve(void* count) {{
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_BLOCK, &all, 0);
      for (long n = (long)count;; sem_post(&done)) {{ sem_wait(&asked); {SPIN} }}
    }}
    void f(long n) {{
      static pthread_t thread;
      if (!thread) pthread_create(&thread, 0, serve, (void*)n);
      sem_post(&asked);
      while (sem_wait(&done)) {{}}
    }}"""
    found = profile(source, "f", 1_000_000, sampler=sampler)
    assert found.functions[0].name == "[unknown]"
    assert any("block signals" in note for note in found.notes)


def test_stacks_pass_through_a_library_and_a_realigned_frame(profile):
    source = """
    #include <stdlib.h>
    static int order(const void* a, const void* b) { return *(const int*)a - *(const int*)b; }
    __attribute__((noinline)) static int sort(int n) {
      _Alignas(256) volatile int aligned[64] = {0};
      int numbers[n];
      for (int i = 0; i < n; ++i) numbers[i] = i * 7919 % 10007;
      qsort(numbers, n, sizeof(int), order);
      return numbers[aligned[1]];
    }
    int f(int n) { return sort(n) + 1; }"""
    found = profile(source, "f", 5000)
    assert total(found)["f"] > 0.97
    assert own(found)["order"] > 0
    assert sum(each.share for each in found.functions if each.library == "libc.so.6") > 0.2


def test_assembly_that_lies_about_its_stack_does_not_crash_the_sampler(profile, sampler):
    source = r"""
    __asm__(".globl f; .type f, @function; f: .cfi_startproc; push %rbp; .cfi_def_cfa %rbp, 16;"
            "1: mov %rdi, %rbp; shl $30, %rbp; dec %rdi; jnz 1b;"
            "pop %rbp; ret; .cfi_endproc; .size f, . - f");
    void f(long n);
    void call(long n) { f(n); }"""
    assert profile(source, "call", 100_000, sampler=sampler).functions[0].name == "f"


def test_a_sleep_is_not_cut_short(profile, sampler):
    source = f"""
    #include <stdlib.h>
    #include <unistd.h>
    void f(long n) {{ {SPIN} if (usleep(3000) != 0) abort(); }}"""
    found = profile(source, "f", 1_000_000, sampler=sampler)
    assert found.counters["sleeps"] == pytest.approx(1, abs=0.2)


def test_restoring_a_tensor_is_in_no_share(session, tmp_path):
    (tmp_path / "k.c").write_text("void f(float* x, long n) { while (n--) x[n] += 1; }")
    job = farcall.Workload(
        tmp_path / "k.c", "f", signature="(inout x: f32[n], n: i64)", dims={"n": 1 << 18}
    )
    (result,) = farcall.profile(session, job, duration=0.2, budget=0.05, roofs="off")
    assert result.record.result.restored == ["x"]
    assert result.sides[0].functions[0].name == "f"
    assert sum(each.share for each in result.sides[0].functions if "libc" in each.library) < 0.05


def test_counters_leave_out_the_restoring_of_tensors(start_server, build, tmp_path):
    # Few test machines have hardware counters, so each counts the thread's nanoseconds instead.
    stand_in = """
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <linux/perf_event.h>
    #include <sys/syscall.h>
    long syscall(long call, long a, long b, long c, long d, long e, long f) {
      static long (*real)(long, ...);
      if (!real) real = dlsym(RTLD_NEXT, "syscall");
      struct perf_event_attr* wanted = (void*)a;
      if (call == SYS_perf_event_open && wanted->type == PERF_TYPE_HARDWARE) {
        wanted->type = PERF_TYPE_SOFTWARE;
        wanted->config = PERF_COUNT_SW_TASK_CLOCK;
      }
      return real(call, a, b, c, d, e, f);
    }"""
    server = start_server("--worker-launcher", f"env LD_PRELOAD={build('counters.so', stand_in)}")
    # Restoring x takes several times as long as the call.
    source = "void f(float* x, long n) { for (long i = 0; i < n; i += 1024) x[i] += 1; }"
    (tmp_path / "k.c").write_text(source)
    job = farcall.Workload(
        tmp_path / "k.c", "f", signature="(inout x: f32[n], n: i64)", dims={"n": 1 << 22}
    )
    with farcall.connect(server.address) as session:
        profiles = farcall.profile(session, job, duration=0.1, budget=0.05, roofs="off")
    found = profiles[0].sides[0]
    if "forbids" in found.why_no_counters:
        pytest.skip(found.why_no_counters)
    assert profiles[0].record.result.restored == ["x"]
    assert {"cycles", "instructions", "cache_misses", "branch_misses"} < set(found.counters)
    assert 0.2 < found.counters["cycles"] / found.call_ns < 2
    assert found.why_no_counters == "" and "instructions a cycle" in str(profiles)


def test_a_trap_during_a_profile_is_still_a_crash(profile):
    source = """
    #include <signal.h>
    void f(void) {
      struct sigaction action;
      sigaction(SIGPROF, 0, &action);
      if (action.sa_handler != SIG_DFL) raise(SIGTRAP);
    }"""
    with pytest.raises(farcall.CrashedError, match="SIGTRAP"):
        profile(source, "f")


def test_only_the_profiles_own_calls_are_sampled(session, load, tmp_path):
    # It gives whether a sampler has taken SIGPROF, and is slow only then.
    source = f"""
    #include <signal.h>
    int f(long n) {{
      struct sigaction action;
      sigaction(SIGPROF, 0, &action);
      if (action.sa_handler == SIG_DFL) return 0;
      {SPIN}
      return 1;
    }}"""
    sampled = load(source)["f"]
    job = farcall.Workload(tmp_path / "k.c", "f", args=[1000], expect=0)
    (result,) = farcall.profile(session, job, duration=0.1, number=10, repeat=20)
    assert result.record.result.checks > 0
    assert (len(result.record.result.samples_ns), result.record.result.returned) == (20, 0)
    assert own(result.sides[0])["f"] > 0
    assert sampled(1000) == 0  # A run of fixed length used the session's own worker.


def test_another_sessions_code_is_in_no_profile(profile, server, tmp_path):
    (tmp_path / "secret.c").write_text("void secret(void) { for (;;) {} }")
    with farcall.connect(server.address) as other:
        running = other.load(tmp_path / "secret.c")["secret"].submit()
        found = profile(SHARES, "all", 1.0, 20_000)
        other.cancel()
        with pytest.raises(farcall.CancelledError):
            running.result()
    assert {each.library for each in found.functions if each.share > 0.02} == {"k.c"}
    assert "secret" not in repr([found.functions, found.notes])
