-- Returns, for each hour, a digest of its rows in the table repeats or first_events. It changes when a join with the
-- other hours gives the hour's rows another result.
SELECT (time - $start) // 3600000000 AS hour, sum(hash(key, time))::VARCHAR
FROM {joined}
GROUP BY hour
