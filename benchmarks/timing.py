"""The timer that the benchmarks share."""

import argparse
import os
import statistics
import subprocess
import sys
import time


def timed(function, *arguments, **options):
    """The seconds that one call takes."""
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def cpu_timed(function, *arguments, **options):
    """The CPU seconds of one call, with those of the processes that it waits for."""
    start = time.process_time() + sum(os.times()[2:4])
    function(*arguments, **options)
    return time.process_time() + sum(os.times()[2:4]) - start


def quickest(function, *arguments, repeats=5, **options):
    """The least of several calls, for long ones."""
    return min(timed(function, *arguments, **options) for _ in range(repeats))


def seconds(function, warm_up=True):
    """The median of as many calls as fit in half a second, and at least three unless each takes seconds."""
    if warm_up:
        function()
    times = []
    while sum(times) < 0.5 or (len(times) < 3 and sum(times) < 5):
        times.append(timed(function))
    return statistics.median(times)


def process_seconds(code, numba_cache):
    """How long a new Python process takes to run ``code``, with this folder as Numba's cache."""
    environment = os.environ | {"NUMBA_CACHE_DIR": numba_cache}
    return timed(subprocess.run, [sys.executable, "-c", code], check=True, env=environment)


def run_sections(description, *functions):
    """Calls the functions that the command line names, or all of them."""
    sections = {function.__name__: function for function in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", metavar="|".join(sections), default=list(sections))
    for chosen in parser.parse_args().sections:
        if chosen not in sections:
            parser.error(f"There is no section {chosen!r}.")
        sections[chosen]()
