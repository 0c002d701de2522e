"""Runs rivals by turns, and prints their medians, spreads and ratios."""

import statistics
import time

MIB = 1 << 20
missed = []


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def by_turns(rounds, **rivals):
    """Gives each rival's samples. The order rotates, and a first round is thrown away."""
    names = list(rivals)
    samples = {name: [] for name in names}
    for turn in range(rounds + 1):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            samples[name].append(rivals[name]())
    return {name: taken[1:] for name, taken in samples.items()}


def medians(samples):
    return {name: statistics.median(taken) for name, taken in samples.items()}


def show(title, samples, unit, convert):
    """Prints each median with its quartiles, and gives the medians as they were measured."""
    print(f"\n{title}")
    for name, taken in samples.items():
        low, middle, high = statistics.quantiles(map(convert, taken), n=4, method="inclusive")
        print(f"  {name:<28}{middle:>10.4g} {unit:<12}({low:.4g} to {high:.4g})", flush=True)
    return medians(samples)


def show_time(title, samples, unit="µs"):
    return show(title, samples, unit, lambda seconds: seconds * {"µs": 1e6, "ms": 1e3}[unit])


def show_rate(title, samples, size):
    return show(title, samples, "GB/s", lambda seconds: size / seconds / 1e9)


def note(name, value, unit=""):
    print(f"  {name:<28}{value:>10.4g} {unit}", flush=True)


def target(name, value, *, at_most=float("inf"), at_least=0.0):
    met = at_least <= value <= at_most
    wanted = f"at least {at_least}" if at_least else f"at most {at_most}"
    print(f"  => {name}: {value:.3g} ({wanted}: {'met' if met else 'MISSED'})", flush=True)
    if not met:
        missed.append(name)
