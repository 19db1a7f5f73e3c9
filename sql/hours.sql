-- Returns a part's counts for each hour from the day's start. Records are the rows of part_rows, whatever their counts.
-- Without logs.count, a row's count is 1 and records are the same as rows.
WITH alike AS (
    SELECT
        (time - $start) // 3600000000 AS hour,
        label,
        rate < 1 AS sampled,
        positives > 1 AS multiple,
        count(*) AS records,
        count(key) AS keys,
        sum(count) AS total,
        sum(count / rate) AS traffic
    FROM part_rows
    GROUP BY ALL
)
SELECT
    hour,
    sum(total)::BIGINT AS rows,
    sum(label::INTEGER * total)::BIGINT AS positives,
    sum((NOT label)::INTEGER * traffic) AS negatives,
    sum((NOT label)::INTEGER * records)::BIGINT AS negative_records,
    sum((label AND sampled)::INTEGER * records)::BIGINT AS sampled_positives,
    sum((NOT label AND sampled)::INTEGER * records)::BIGINT AS sampled_negatives,
    sum(multiple::INTEGER * records)::BIGINT AS multiple_positives,
    sum(records - keys)::BIGINT AS keyless
FROM alike
GROUP BY hour
