"""False alarms: healthy logs, real and synthetic, replayed night by night with nobody accepting anything."""

from datetime import date
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from adcore.synthetic.exchange import Exchange
from benchmarks import real_logs
from benchmarks.common import say, table
from benchmarks.replay import (
    COLUMNS,
    MODES,
    WINDOW,
    first_alarm,
    is_stopped,
    processes,
    run_jobs,
    run_night,
    subsets,
)
from tests.support.project import Project

SEEDS, NIGHTS = range(500, 506), 50
ADVERTISERS, ADVERTISER_SPREAD = 2000, 0.3


class Replay(NamedTuple):
    title: str
    log: str | None = None
    """The real log's name."""
    first_night: date = date.min
    negative_rate: float | None = None


REPLAYS = {
    "ipinyou": Replay("iPinYou", "ipinyou"),
    "ipinyou-rate": Replay("iPinYou, with its `negative_rate`", "ipinyou", negative_rate=0.0035),
    "ebnerd": Replay("EB-NeRD", "ebnerd"),
    "ebnerd-21": Replay("EB-NeRD, from 21 May", "ebnerd", date(2023, 5, 21)),
    "kuairand": Replay("KuaiRand", "kuairand"),
    "synthetic": Replay(f"Synthetic, {len(SEEDS)} seeds"),
}


def run(setting):
    names, modes = subsets(setting, REPLAYS, MODES)
    names = [name for name in names if setting.data or not REPLAYS[name].log]
    # The synthetic ones are the longest, and go first so that both processes finish together.
    jobs = [(name, seed) for name in reversed(names) for seed in ([None] if REPLAYS[name].log else SEEDS)]
    with processes() as pool:
        replayed = run_jobs(pool, _replay, {job: (setting, *job, modes) for job in jobs})
    rows = [
        (REPLAYS[name].title, mode, *_counts([each for job in jobs if job[0] == name for each in replayed[job][mode]]))
        for name in names
        for mode in modes
    ]
    header = "Healthy logs", "By", "Published", "Held or failed", "Incidents", "Nights opening one", "Rows left out"
    yield table(header, rows)


def _counts(outcomes):
    left_out = sum(each.ledger.set_aside["incident"] for each in outcomes)
    checked = left_out + sum(each.ledger.used + each.ledger.set_aside["learned_before"] for each in outcomes)
    return (
        f"{sum(each.status == 'published' for each in outcomes)} of {len(outcomes)}",
        sum(map(is_stopped, outcomes)),
        sum(len(each.new_incidents) for each in outcomes),
        sum(bool(each.new_incidents) for each in outcomes),
        f"{left_out / checked:.2%}" if checked else "",
    )


def _replay(setting, name, seed, modes):
    """Return every night's outcome, by mode."""
    label = name if seed is None else f"{name}-{seed}"
    settings, dates = _real(setting, REPLAYS[name]) if seed is None else _synthetic(setting.scratch / label, seed)
    outcomes = {}
    for mode in modes:
        project = Project(setting.scratch / f"{label}-{mode}").configure(**settings)
        outcomes[mode] = [run_night(project, night, mode == "updates") for night in dates]
        alarms = [
            f"\n  {night}: {alarm}"
            for night, outcome in zip(dates, outcomes[mode], strict=True)
            if (alarm := first_alarm(outcome))
        ]
        say(f"{label} {mode}: alarms on {len(alarms)} of {len(dates)} nights{''.join(alarms)}")
    return outcomes


def _real(setting, replay):
    settings, rows, _ = getattr(real_logs, replay.log)(setting.data / replay.log)
    settings["logs"]["negative_rate"] = replay.negative_rate
    return settings, [day for day in sorted(set(rows.day)) if day >= replay.first_night]


def _synthetic(folder, seed):
    """Write a world with launches, weekends, growth and drift. Its first night has a week of logs."""
    world, days = Exchange(seed, 12_000, 0.05, pairs=2, drift=0.05, seasons=True), range(6 + NIGHTS)
    writer = Project(folder)
    for day in days:
        writer.write(day, _with_many_advertisers(world, day))
    settings = {
        "logs": {"path": f"{folder}/logs/date={{date}}/*"},
        "features": {"categorical": [*COLUMNS, "campaign"]},
        "train": {"days": WINDOW},
    }
    return settings, [world.date(day) for day in days[-NIGHTS:]]


def _with_many_advertisers(world, day):
    """Return a day whose creatives are shared out among more advertisers, each with an effect on the clicks."""
    rows = world.day(day).to_pandas()
    # A creative's successor has its number plus a multiple of 4,000, and so the same advertiser.
    codes = rows.creative.str.removeprefix("cre-").astype(int) % ADVERTISERS
    effects = np.random.default_rng(world.seed).normal(0, ADVERTISER_SPREAD, ADVERTISERS)
    truth = expit(logit(rows.true_probability) + effects[codes])
    clicks = np.random.default_rng([world.seed, 1, day]).random(len(rows)) < truth
    advertiser = "adv-" + codes.astype(str)
    campaign = advertiser + "-" + rows.campaign
    return rows[["ts", *COLUMNS]].assign(advertiser=advertiser, campaign=campaign, click=clicks.astype(np.int8))
