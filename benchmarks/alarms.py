"""False alarms from the data checks, over 60 healthy days with weekends, growth and campaign launches."""

from adcore.night.data import check_data
from adcore.night.tonight import Tonight
from adcore.synthetic.exchange import Exchange
from benchmarks.common import say, table

DAYS, WORLDS = 60, {5000: 5, 500_000: 1}


def run(setting):
    rows = []
    for size, worlds in WORLDS.items():
        alarms = 0
        for seed in range(500, 500 + worlds):
            world = Exchange(seed, size, 0.01, seasons=True, drift=0.05)
            project = setting.project(world, DAYS, f"{size}-{seed}", train={"days": DAYS})
            data = check_data(Tonight(project.config, world.date(DAYS - 1)), project.extract(DAYS - 1))
            alarms += DAYS - len(data.days)
            say(size, seed, data.holding, data.notes)
        rows.append((f"{size:,}", f"{alarms} of {worlds * DAYS}"))
    yield table(("Rows on the first day", "Days with an alarm"), rows)
