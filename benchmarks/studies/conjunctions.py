"""Selected conjunctions against none and against all."""

from itertools import combinations

from adcore.fitting.fit import initial_l2
from benchmarks.common import table
from benchmarks.studies.common import Logs


def run(setting):
    rows = []
    for logs in Logs.both(setting):
        names, chosen = sorted(logs.config.features.categorical), logs.ours.model.conjunctions
        singles, pairs, design = [(name,) for name in names], list(combinations(names, 2)), logs.design()
        half = chosen[: len(chosen) // 2]
        learned = {"none": []} | ({f"the first {len(half)} selected": half} if half else {})
        models = {name: _with_learned_l2(logs, design, [*singles, *crossed]) for name, crossed in learned.items()}
        one_l2 = (logs.trained(dict.fromkeys([*singles, *pairs], l2), design) for l2 in (100, 300, 1000))
        models |= {
            f"the {len(chosen)} selected": logs.ours.model,
            f"all {len(pairs)}, the best single λ": max(one_l2, key=logs.gain),
            f"all {len(pairs)}, a λ each": _with_learned_l2(logs, design, [*singles, *pairs]),
        }
        rows += [
            (f"{logs.name}, {name}", f"{logs.gain(m):.2%}", f"{len(m.weights.slots):,}") for name, m in models.items()
        ]
    yield table(("Conjunctions", "Gain", "Weights"), rows)


def _with_learned_l2(logs, design, features):
    return logs.trained(initial_l2(design, features), design, l2_rounds=4)
