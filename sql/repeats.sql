-- Defines the table repeats: the day's rows to drop, which are all but the earliest of each key. Only keys whose hashes
-- are in the table repeated can repeat. Ties go by content, so the order of files doesn't matter.
CREATE OR REPLACE TEMP TABLE repeats AS
SELECT file, row, time, key
FROM logged
WHERE {any_repeated} AND time >= $since AND time < $stop AND key IS NOT NULL AND hash(key) IN (FROM repeated)
QUALIFY row_number() OVER (PARTITION BY key ORDER BY time, positives DESC, count DESC, rate{inputs}) > 1 AND {in_day}
