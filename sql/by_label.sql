-- Returns each aggregated row as up to two rows: one that counts its positives, and one that counts its negatives.
SELECT * EXCLUDE (outcome) REPLACE (outcome AS label, CASE WHEN outcome THEN positives ELSE count - positives END AS count)
FROM (SELECT *, unnest([true, false]) AS outcome FROM ({rows}))
WHERE CASE WHEN outcome THEN positives > 0 ELSE count > positives END
