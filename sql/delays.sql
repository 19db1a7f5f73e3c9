-- Returns the number of positives in each bin of delay. Bins grow from one second by a constant factor.
SELECT floor($bins_per_doubling * log2(greatest(delay / 1e6, 1)))::INTEGER AS bin, count(*)
FROM first_events
GROUP BY bin
