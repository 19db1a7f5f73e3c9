-- Defines the table first_events: the day's positives, each with the delay to its first event inside the window.
CREATE OR REPLACE TEMP TABLE first_events AS
WITH day_rows AS (SELECT key, time FROM logged ANTI JOIN repeats USING (file, row) WHERE {in_day})
SELECT key, day_rows.time, min(events.time - day_rows.time) AS delay
FROM day_rows JOIN events USING (key)
WHERE events.time - day_rows.time BETWEEN 0 AND $window
GROUP BY key, day_rows.time
