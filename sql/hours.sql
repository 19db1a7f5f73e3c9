SELECT
    (time - $start) // 3600000000 AS hour,
    count(*) AS rows,
    count(*) FILTER (label) AS positives,
    coalesce(sum(1 / rate) FILTER (NOT label), 0) AS negatives,
    count(*) FILTER (rate < 1 AND label) AS sampled_positives,
    count(*) FILTER (rate < 1 AND NOT label) AS sampled_negatives,
    count(key) AS keyed
FROM day_rows
GROUP BY hour
