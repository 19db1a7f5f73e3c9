"""The checks that decide whether a run's model is published. They ask three questions, and keep the answers apart.

Are these rows sound? `review` answers, by running the data checks in `data/` on each day. Is the new model as good as
the incumbent? `gate` answers. What changes for bidders? `bids` answers.

The docstring of `adcore.checks.data` says how to add a data check.
"""
