-- Returns one input's contingency table on all of a part's rows, most frequent level first.
-- Negatives count for the traffic that they stand for.
SELECT level, {rows} AS rows, {positives}::BIGINT AS positives, {negatives} AS negatives
FROM (SELECT {level} AS level, label, count, rate FROM {view})
GROUP BY level
ORDER BY rows DESC, level
LIMIT {max_levels}
