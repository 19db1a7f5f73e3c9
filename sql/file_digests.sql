-- Returns, for each file, a digest that depends on its rows and not on their order, and about how many are distinct.
SELECT file, sum(content)::VARCHAR, approx_count_distinct(content)
FROM (SELECT file, hash(time, positives, count, rate, key{inputs}) AS content FROM candidates WHERE time IS NOT NULL)
GROUP BY file
