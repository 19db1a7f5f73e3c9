"""Finding files that were delivered twice, under another name or in another compression."""

from collections import defaultdict
from collections.abc import Sequence

from adcore.logs.database import Connection, query
from adcore.logs.log import Log
from adcore.logs.sources import Source

_DISTINCT_ROWS = 10
"""Files with fewer can be alike by chance."""


def copied_files(cursor: Connection, logs: Log, sources: Sequence[Source]) -> dict[Source, Source]:
    """Return the files that have the same rows as an earlier one, each with that one.

    Only files with the same number of rows in every hour are read.
    """
    alike: dict[object, list[Source]] = defaultdict(list)
    for source in sources:
        survey = logs.files[source]
        alike[survey.first, survey.last, *sorted(survey.hours.items())].append(source)
    if not (candidates := [source for group in alike.values() if len(group) > 1 for source in group]):
        return {}
    files = logs.define(cursor, "candidates", candidates)
    sql = query("file_digests", inputs="".join(f", {alias}" for alias in logs.roles.aliases))
    digests = {files[file]: content for file, content, n in cursor.execute(sql).fetchall() if n >= _DISTINCT_ROWS}
    firsts: dict[str, Source] = {}
    originals = {source: firsts.setdefault(digests[source], source) for source in candidates if source in digests}
    return {source: original for source, original in originals.items() if source != original}
