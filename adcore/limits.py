"""The largest input that adcore takes. docs/configuration.md states the same figures."""

MAX_INPUTS = 500
MAX_VALUE_BYTES = 65_536
MAX_LIST_ITEMS = 2_000
MAX_CANDIDATES = 20_000
MAX_CONJUNCTION_MEMBERS = 4
MAX_BITS = 28
MAX_COUNT = 10**12
