-- The day's rows, each with the delay to its first event inside the window.
CREATE OR REPLACE TEMP TABLE labelled AS
WITH delays AS (
    SELECT key, min(events.time - unlabelled.time) AS delay
    FROM unlabelled JOIN events USING (key)
    WHERE events.time - unlabelled.time BETWEEN 0 AND $window
    GROUP BY key
)
SELECT unlabelled.* REPLACE (delay IS NOT NULL AS label), delay
FROM unlabelled LEFT JOIN delays USING (key)
