-- Returns a file's stats for each quarter of an hour: its rows, first and last time, first bad value, and first rows
-- with the labels -1 and 0. Every time zone's hours begin on a quarter of an hour.
SELECT
    CASE WHEN fault[1] IS DISTINCT FROM 'time' THEN time // 900000000 * 900000000 END AS quarter,
    blank,
    count(*) AS rows,
    min(time) AS first,
    max(time) AS last,
    min(row) FILTER (fault IS NOT NULL) AS faulty_row,
    arg_min(fault, row) AS fault,
    min(row) FILTER (positives = -1) AS minus_one,
    min(row) FILTER (positives = 0) AS zero
FROM ({rows})
GROUP BY quarter, blank
