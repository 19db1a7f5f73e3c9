-- How long after a sampled row each of its events came.
SELECT row, followed.time - shown.time AS delay
FROM shown JOIN followed ON as_key(shown.key) = as_key(followed.key)
WHERE isfinite(followed.time - shown.time)
