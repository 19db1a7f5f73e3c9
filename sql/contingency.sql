-- Returns one input's contingency table on all of a part's rows, most frequent level first, with DuckDB's hash of each
-- level as its tag. Negatives count for the traffic that they stand for.
SELECT level, hash(level) AS tag, {rows} AS rows, {positives}::BIGINT AS positives, {negatives} AS negatives
FROM (SELECT {level} AS level, label, count, rate FROM part_rows)
GROUP BY level
ORDER BY rows DESC, level
LIMIT {max_levels}
