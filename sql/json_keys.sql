-- From every line: a sample would miss a key that appears late.
SELECT DISTINCT unnest(json_keys(json)) AS key
FROM read_ndjson_objects(getvariable('{view}_file'), hive_partitioning = false)
ORDER BY key
