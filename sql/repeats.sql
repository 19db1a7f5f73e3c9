-- Defines the table repeats: the day's rows to drop, which are all but the earliest of each key.
-- Ties go by content, so the order of files doesn't matter.
CREATE OR REPLACE TEMP TABLE repeats AS
WITH recent AS NOT MATERIALIZED (FROM logged WHERE time >= $since AND time < $stop)
SELECT file, row, time, key
FROM recent
WHERE key IN (SELECT key FROM recent GROUP BY key HAVING count(*) > 1)
QUALIFY row_number() OVER (PARTITION BY key ORDER BY time, positives DESC, count DESC, rate{inputs}) > 1 AND {in_day}
