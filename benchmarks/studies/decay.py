"""A model that is never retrained, on each of the following days."""

from dataclasses import replace

from benchmarks.common import table
from benchmarks.studies.common import DAYS, WORLD, Logs

AGES = (1, 3, 7, 14, 28)
WORLDS = {"Only the ads change": WORLD, "Effects drift": replace(WORLD, drift=0.15)}


def run(setting):
    rows = []
    for name, world in WORLDS.items():
        month = Logs.synthetic(setting, world, DAYS + max(AGES), name)
        week = replace(month, days=month.days[:DAYS])
        scores = [week.metrics(week.ours.model, [month.days[DAYS - 2 + age].shard]).auroc for age in AGES]
        rows.append((name, *(f"{each:.3f}" for each in scores)))
    yield table(("auROC at an age in days of", *AGES), rows)
