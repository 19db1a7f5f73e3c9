"""What each hand-written or specialised piece buys, against a library or against adcore's own general code."""

from benchmarks.alternatives import libraries, second_copies
from benchmarks.common import say, table, timed


def run(setting):
    for cases, header in (
        (second_copies.cases, ("Job", "Specialised code", "The other copy")),
        (libraries.cases, ("Job", "Hand-written", "Library")),
    ):
        yield table((*header, "Times as fast"), [_compare(*case) for case in cases(setting)])
    yield libraries.sorting_within_a_budget(setting.scratch)


def _compare(job, ours, theirs, check):
    """`ours` and `theirs` are each a name and a call. `check` raises unless their results agree."""
    (our_seconds, our_result), (their_seconds, their_result) = (timed(call, 5) for _, call in (ours, theirs))
    check(our_result, their_result)
    say(row := (job, ours[0], theirs[0], f"{their_seconds / our_seconds:,.1f}"))
    return row
