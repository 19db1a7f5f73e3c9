"""Hourly updates: gain and false alarms on real logs, a new campaign, a week without retraining, and their time."""

import json
from datetime import timedelta
from statistics import median

import numpy as np
import pandas as pd

from adcore.synthetic.exchange import FACTORS, Exchange
from benchmarks import real_logs
from benchmarks.common import measured, row_losses, say, spread, table
from benchmarks.replay import COLUMNS, first_alarm, is_stopped, processes, run_hour, run_jobs, subsets
from tests.support import servers
from tests.support.campaigns import Newcomer
from tests.support.project import Project

LOGS = {"ebnerd": "EB-NeRD", "ipinyou": "iPinYou", "kuairand": "KuaiRand"}
SCORED_DAYS, FIRST_DAY = 3, 3
"""The gain is measured on a log's last days. Updates begin once the checks have a baseline."""
NIGHT_ENDS = 4
"""The hour by which a night has published, when updates run beside it. The nightly model is had from midnight."""
CAMPAIGN_SEEDS, POSITIVES, WEEK_SEEDS = range(20), 90, (801, 802)
NEW_ROWS, CACHED_DAYS, UPDATES_TIMED = 100_000, (4, 16), 3
STEPS = ("extract", "check", "fit", "gate", "publish")


def run(setting):
    parts = {"real": _real_logs, "campaign": _campaigns, "week": _weeks, "time": _times}
    [chosen] = subsets(setting, parts)
    for name in chosen if setting.data else [name for name in chosen if name != "real"]:
        yield parts[name](setting)


def _real_logs(setting):
    with processes() as pool:
        rows = run_jobs(pool, _replay, {name: (setting, name) for name in LOGS}).values()
    header = "Log", "Constant", "Nightly", "Hourly", "Hourly less nightly", "Gain over nightly's", "Healthy hours held"
    return table((*header, "Incidents"), rows)


def _replay(setting, name):
    """Score each hour's rows by the model that is live as it begins, and by that of the night before."""
    settings, rows, _ = getattr(real_logs, name)(setting.data / name)
    project, days = Project(setting.scratch / name).configure(**settings), sorted(set(rows.day))
    label, losses, outcomes = settings["label"]["column"] or "click", [], []
    nightly = Project(setting.scratch / f"{name}-nightly").configure(**settings)
    project.night(days[FIRST_DAY - 1])
    for day in days[FIRST_DAY:]:
        if is_scored := day in days[-SCORED_DAYS:]:
            nightly.night(day - timedelta(1))
        for hour in range(24):
            if is_scored and len(requests := rows[(rows.day == day) & (rows.hour == hour)]):
                scores = (each.scorer().score_batch(requests) for each in (nightly, project))
                constant = np.full(len(requests), rows[label][rows.day < day].mean())
                losses.append([row_losses(requests[label], predicted) for predicted in (constant, *scores)])
            runs = [run_hour(project, day, hour + 1)]
            runs += [project.night(day - timedelta(1))] if hour + 1 == NIGHT_ENDS else []
            outcomes.append(runs[0])
            for alarm in filter(None, map(first_alarm, runs)):
                say(name, day, hour + 1, alarm)
    constant, by_night, by_hour = np.concatenate(losses, axis=1)
    return (
        LOGS[name],
        *(f"{each.mean():.4f}" for each in (constant, by_night, by_hour)),
        f"{np.mean(by_hour - by_night):+.4f} ± {1.96 * np.std(by_hour - by_night) / len(by_hour) ** 0.5:.4f}",
        f"{np.mean(constant - by_hour) / np.mean(constant - by_night):.2f}×",
        f"{sum(map(is_stopped, outcomes))} of {len(outcomes)}",
        sum(len(outcome.new_incidents) for outcome in outcomes),
    )


def _campaigns(setting):
    worlds = {"Campaigns differ": 0.25, "All alike, so the column is dropped": 0.0}
    jobs = {
        (title, seed): (setting, Newcomer(seed, differ)) for title, differ in worlds.items() for seed in CAMPAIGN_SEEDS
    }
    with processes() as pool:
        results = run_jobs(pool, _campaign, jobs)
    rows = []
    for title in worlds:
        before, errors, held = zip(*(results[title, seed] for seed in CAMPAIGN_SEEDS), strict=True)
        rows.append((title, f"{median(before):.0%}", f"{median(errors):.0%}", f"{max(errors):.0%}", sum(held)))
    header = "Median error of the night's model", f"Median error by {POSITIVES} positives", "Largest", "Hours held"
    return table(("A new campaign with three times the rate", *header), rows)


def _campaign(setting, world):
    """Return the error in the newcomer's mean prediction before any update and after them, and the hours held."""
    project = world.write(Project(setting.scratch / f"campaign-{world.seed}-{world.spread}"))
    project.night(world.launch_day - 1)
    rows = world.day(world.launch_day).query("campaign == 'new'")
    # The last update before the campaign has more than that many positives.
    last_hour = rows.ts[rows.click == 1].iloc[POSITIVES].hour

    def error():
        return abs(project.scorer().score_batch(rows).mean() / rows.true_probability.mean() - 1)

    before = error()
    outcomes = [project.hourly(world.launch_day, hour) for hour in range(world.launch_hour, last_hour + 1)]
    return before, error(), sum(map(is_stopped, outcomes))


def _weeks(setting):
    with processes() as pool:
        results = run_jobs(pool, _week, {seed: (setting, seed) for seed in WEEK_SEEDS}).values()
    served, after, held = zip(*results, strict=True)
    header = "Predicted over true rate, as served on each day", "The last model's, on the next day", "Hours held"
    row = f"{len(WEEK_SEEDS)} seeds", spread(np.concatenate(served), ".3f"), spread(after, ".3f"), sum(held)
    return table(("A week of updates with no night", *header), [row])


def _week(setting, seed):
    world = Exchange(seed, 20_000, 0.05, pairs=2)
    project = setting.project(world, 14, f"week-{seed}", features={"categorical": [*COLUMNS, "campaign"]})
    project.night(6)
    served, held = [], 0
    for day in range(7, 14):
        rows, predicted = world.day(day).to_pandas(), 0
        for hour, requests in rows.groupby(rows.ts.dt.hour):
            predicted += project.scorer().score_batch(requests).sum()
            held += is_stopped(project.hourly(day, hour + 1))
        served.append(predicted / rows.true_probability.sum())
    rows = world.day(14).to_pandas()
    return served, project.scorer().score_batch(rows).sum() / rows.true_probability.sum(), held


def _times(setting):
    (setting.scratch / "prefect").mkdir()
    with servers.prefect(setting.scratch / "prefect") as address:
        rows = [(f"{days} cached days", *_time(setting, days, address)) for days in CACHED_DAYS]
    header = "In its steps", "Of which: " + ", ".join(STEPS), "The whole command"
    return table((f"{NEW_ROWS:,} new rows of {len(FACTORS)} columns", *header), rows)


def _time(setting, days, address):
    """Return the medians of a day's updates through the command, each of which has a new file."""
    world = Exchange(rows_per_day=UPDATES_TIMED * NEW_ROWS)
    project = Project(setting.scratch / f"time-{days}").configure(features={"categorical": list(FACTORS)})
    for day in range(days):
        project.write(day, world.day(day))
    project.night(days - 1)
    rows, hours, runs = world.day(days).to_pandas(), 24 // UPDATES_TIMED, []
    for part, new in rows.groupby(rows.ts.dt.hour // hours):
        project.write(days, new, f"{part}.parquet")
        until = pd.Timestamp(world.date(days)) + pd.Timedelta(hours=hours * (part + 1))
        arguments = "update", project.path, "--until", f"{until:%Y-%m-%dT%H:%M}", "--json"
        ran = measured("-m", "adcore", *arguments, PREFECT_API_URL=address)
        seconds = json.loads(ran.output)["seconds"]
        runs.append([sum(seconds.values()), *(seconds[step] for step in STEPS), ran.seconds])
    total, *steps, command = np.median(runs, axis=0)
    return f"{total:.1f} s", ", ".join(f"{each:.1f}" for each in steps), f"{command:.1f} s"
