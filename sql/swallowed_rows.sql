-- Returns a value, and its number of line breaks, whose lines have just the separators that rows would have there.
SELECT value, len(separators) - 1
FROM (
    SELECT value, position, [len(string_split(line, $separator)) - 1 FOR line IN string_split(value, chr(10))] AS separators
    FROM (SELECT unnest(fields) AS value, generate_subscripts(fields, 1) AS position FROM (SELECT [{columns}] AS fields FROM {view}))
    WHERE contains(value, chr(10))
)
WHERE separators[1] = $columns - position
    AND separators[-1] = position - 1
    AND list_sum(separators) = ($columns - 1) * (len(separators) - 1)
LIMIT 1
