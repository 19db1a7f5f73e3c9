-- Returns a log's rows with the canonical columns that every later query expects, whether each row is blank,
-- and its fault: the column and text of its first bad value.
SELECT
    * EXCLUDE (raw_time, raw_label, raw_count, raw_rate, label_number, count_number, inexact),
    label_number > 0 AS label,
    try_cast(least(label_number, {max_count}) AS BIGINT) AS positives,
    try_cast(count_number AS BIGINT) AS count,
    CASE
        WHEN blank THEN NULL
        WHEN time IS NULL OR time NOT BETWEEN {earliest} AND {latest} THEN ['time', raw_time::VARCHAR]
        WHEN NOT coalesce(isfinite(label_number) AND label_number >= -1 AND label_number = floor(label_number), false)
            THEN ['label', raw_label::VARCHAR]
        WHEN NOT coalesce(count_number BETWEEN 0 AND {max_count} AND count_number = floor(count_number), false)
            THEN ['count', raw_count::VARCHAR]
        WHEN {aggregated} AND label_number NOT BETWEEN 0 AND count_number THEN ['positives', raw_label::VARCHAR]
        WHEN NOT coalesce(rate > 0 AND rate <= 1, false) THEN ['rate', raw_rate::VARCHAR]
        ELSE inexact
    END AS fault
FROM (SELECT {columns}, NOT ({filled}) AS blank FROM {source})
