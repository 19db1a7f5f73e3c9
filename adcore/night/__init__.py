"""The steps of a run, which is a night (a full retraining) or an update (an incremental one).

In order: `plan`, `checked_days`, `split`, `training` or `updating`, `validation` and `publishing`. The other modules
serve those steps.
"""
