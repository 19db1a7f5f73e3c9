CREATE OR REPLACE TEMP TABLE events AS
SELECT DISTINCT key, time FROM logged_events WHERE time >= $start AND time < $stop AND key IS NOT NULL
