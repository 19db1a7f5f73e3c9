"""Arrow, for the modules that bidders import too. `pa` and `pc` are None where it isn't installed."""

__all__ = ["HAS_ARROW", "is_arrow_column", "pa", "pc"]

try:
    import pyarrow as pa
    import pyarrow.compute as pc
except ModuleNotFoundError:
    pa = pc = None

HAS_ARROW = pa is not None


def is_arrow_column(given: object) -> bool:
    """Return whether something is an Arrow array, chunked or not."""
    return HAS_ARROW and isinstance(given, pa.Array | pa.ChunkedArray)
