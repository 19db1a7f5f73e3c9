-- Defines the table events: the distinct keys and times of the logged events between two instants.
CREATE OR REPLACE TEMP TABLE events AS
SELECT DISTINCT key, time FROM logged_events WHERE time >= $start AND time < $stop AND key IS NOT NULL
