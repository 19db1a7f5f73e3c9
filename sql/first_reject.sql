-- Returns the number, error and text of the first line of a delimited file that didn't parse.
-- Comments don't count, and a line of nothing but spaces and separators is a blank row.
SELECT line, error_message, trim(csv_line, chr(10))
FROM {view}_rejects
WHERE NOT regexp_full_match(csv_line, '[\s,;|]*')
    AND NOT is_comment(trim(csv_line, chr(10)), getvariable('{view}_comment'), getvariable('{view}_fields'))
ORDER BY line
LIMIT 1
