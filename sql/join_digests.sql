-- For each hour, a number that changes when a join with the other hours gives its rows another result.
SELECT (time - $start) // 3600000000 AS hour, sum(hash(key, time))::VARCHAR
FROM {joined}
GROUP BY hour
