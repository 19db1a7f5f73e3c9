"""The data checks, one module for each kind of fault. `pipeline.py` runs them all on a day.

To add a data check:

1. Write a function that takes the day's `DayRows`, and the `Baseline` if it needs the past, and yields `DataFinding`s.
   A finding's hours and level are the rows that get left out. `aggregation.py` is the shortest example. Counts that it
   needs of past days go in `Profile`, with a default, since the profiles that are already stored lack them.
2. Add its name to `Check` in `adcore/store/findings.py`, and to the group that fits in `adcore/checks/incidents.py`.
   The groups decide which baselines an accept restarts and how models follow it, as their docstrings say.
   If the check needs no baseline, say so in `needs_no_baseline` there. If late logs can mend its fault, add it to
   `_MENDED_BY_LATE_LOGS` in `adcore/night/checked_days.py`. If accepting it should start no lasting change, list it in
   `_with_change_added` in `adcore/checks/tracking.py`.
3. Call it from `pipeline.py`, after the checks whose findings could explain its own. One that needs no baseline also
   runs on the days that have none.
4. Raise `_CHECKS_VERSION` in `adcore/checks/tracking.py`, so that the days in the window are checked again.
5. Give it a row in the table in `docs/method.md` and, if it needs its own advice, an entry in `_ADVICE` in
   `adcore/night/outcome.py`.

Incidents, accepts, holds and notifications then follow from its findings.
"""
