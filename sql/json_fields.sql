-- Returns the path, parent, key and shape of every field of a JSON file, at every depth.
-- Every record is read, since a sample would miss a field that appears late.
WITH structures AS (
    SELECT DISTINCT json_structure(json) AS structure
    FROM read_json_objects(getvariable('{view}_file'), format = getvariable('{view}_layout'), hive_partitioning = false)
)
SELECT DISTINCT
    fullkey,
    path,
    key,
    -- The structure of an empty object, and of the items of a mixed array, is "JSON".
    CASE WHEN type IN ('OBJECT', 'ARRAY') THEN type WHEN atom NOT IN ('"NULL"', '"JSON"') THEN 'VALUE' END
FROM structures, json_tree(structure)
ORDER BY key
