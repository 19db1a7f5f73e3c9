"""The limits on what adcore takes. docs/configuration.md states the same figures."""

MAX_INPUTS = 500
"""The columns that one model may read."""
MAX_VALUE_BYTES = 65_536
"""The length of one value, in UTF-8."""
MAX_LIST_ITEMS = 2_000
"""The items in one row's list."""
MAX_CANDIDATES = 20_000
"""The candidate conjunctions that selection considers at a time."""
MAX_CONJUNCTION_MEMBERS = 4
"""The factors in one conjunction."""
MAX_BITS = 28
"""The bits of a slot, so that the weight table has at most 2^28 slots."""
MAX_COUNT = 10**12
"""The impressions that one aggregated row may stand for."""
MAX_TRAINING_DAYS = 3660
"""The longest training window. It also keeps one wrong time in a frame from making a day of every date between."""
