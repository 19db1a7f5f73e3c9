-- Returns the hashes of the rows' keys between two instants: all of them, or one share.
SELECT hash(key) AS hash
FROM logged
WHERE time >= {since} AND time < {stop} AND key IS NOT NULL{in_share}
