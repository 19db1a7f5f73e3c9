-- For each file, a number that depends on its rows and not on their order.
SELECT file, sum(content)::VARCHAR, approx_count_distinct(content)
FROM (SELECT file, hash(time, positives, count, rate, key{inputs}) AS content FROM candidates WHERE time IS NOT NULL)
GROUP BY file
