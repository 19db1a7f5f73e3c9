-- Returns a part's counts for each hour from the day's start. Records are the rows of part_rows, whatever their counts.
-- Without logs.count, a row's count is 1 and records are the same as rows.
SELECT
    (time - $start) // 3600000000 AS hour,
    sum(count)::BIGINT AS rows,
    coalesce(sum(count) FILTER (label), 0)::BIGINT AS positives,
    coalesce(sum(count / rate) FILTER (NOT label), 0) AS negatives,
    count(*) FILTER (NOT label) AS negative_records,
    count(*) FILTER (label AND rate < 1) AS sampled_positives,
    count(*) FILTER (NOT label AND rate < 1) AS sampled_negatives,
    count(*) FILTER (positives > 1) AS multiple_positives,
    count(*) - count(key) AS keyless
FROM part_rows
GROUP BY hour
