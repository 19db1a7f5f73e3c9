-- Returns the delay from each sampled row (in shown) to each of its sampled events (in followed).
SELECT row, followed.time - shown.time AS delay
FROM shown JOIN followed ON as_key(shown.key) = as_key(followed.key)
WHERE isfinite(followed.time - shown.time)
