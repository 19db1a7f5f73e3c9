-- Returns three counts of the keys that have an event: inside their row's window, outside it, and without a row.
WITH firsts AS (SELECT key, min(time) AS time FROM logged SEMI JOIN events USING (key) GROUP BY key),
fates AS (
    SELECT bool_or(events.time - firsts.time BETWEEN 0 AND $window) AS counted
    FROM events LEFT JOIN firsts USING (key)
    GROUP BY key
)
SELECT count(*) FILTER (counted), count(*) FILTER (NOT counted), count(*) FILTER (counted IS NULL) FROM fates
