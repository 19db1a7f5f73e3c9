-- A log in the form that every later query expects, with the first thing wrong with each row.
SELECT
    * EXCLUDE (raw_time, raw_label, raw_rate, label_number, inexact),
    label_number > 0 AS label,
    try_cast(least(label_number, 1) AS TINYINT) AS label_spelling,
    CASE
        WHEN time IS NULL OR time NOT BETWEEN {earliest} AND {latest} THEN ['time', raw_time::VARCHAR]
        WHEN NOT coalesce(isfinite(label_number) AND label_number >= -1 AND label_number = floor(label_number), false)
            THEN ['label', raw_label::VARCHAR]
        WHEN NOT coalesce(rate > 0 AND rate <= 1, false) THEN ['rate', raw_rate::VARCHAR]
        ELSE inexact
    END AS fault
FROM (SELECT {columns} FROM {source} WHERE {filled})
