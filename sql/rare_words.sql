-- Returns, for each of these columns, up to 100 of its distinct texts that aren't numbers.
SELECT list(DISTINCT CASE WHEN NOT regexp_matches(COLUMNS(*), $digits) THEN COLUMNS(*) END).list_distinct()[:100]
FROM (SELECT {columns} FROM result)
