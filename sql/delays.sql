-- Positives by delay, in bins that double from one second.
SELECT floor(log2(greatest(delay / 1e6, 1)))::INTEGER AS doublings, count(*)
FROM labelled
WHERE label
GROUP BY doublings
