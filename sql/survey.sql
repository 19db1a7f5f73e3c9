-- Every time zone's days begin on a quarter of an hour.
SELECT
    CASE WHEN fault[1] IS DISTINCT FROM 'time' THEN time // 900000000 * 900000000 END AS quarter,
    count(*),
    min(time),
    max(time),
    min(row) FILTER (fault IS NOT NULL),
    arg_min(fault, row),
    min(row) FILTER (label_spelling = -1),
    min(row) FILTER (label_spelling = 0)
FROM ({rows})
GROUP BY quarter
