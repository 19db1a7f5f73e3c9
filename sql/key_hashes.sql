-- Returns the hash of each row's key between two instants. Those of all the rows are dealt into shares, and this gives one.
SELECT hash(key) AS hash
FROM logged
WHERE time >= {since} AND time < {stop} AND key IS NOT NULL{in_share}
