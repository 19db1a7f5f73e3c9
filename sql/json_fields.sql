-- Returns the path, parent, key and shape of every field of a JSON file, at every depth.
-- Every record is read, since a sample would miss a field that appears late.
-- Keys are much quicker to get than a structure, so with by_keys one record stands for the flat ones that have its keys.
WITH structures AS (
    SELECT json_structure(any_value(json)) AS structure
    FROM read_json_objects(getvariable('{view}_file'), format = getvariable('{view}_layout'), hive_partitioning = false)
    GROUP BY CASE
        WHEN {by_keys} AND starts_with(json, '{{') AND json NOT LIKE '{{%{{%' THEN hash(json_keys(json))::VARCHAR
        ELSE json_structure(json)::VARCHAR
    END
)
SELECT DISTINCT
    fullkey,
    path,
    key,
    -- The structure of an empty object, and of the items of a mixed array, is "JSON".
    CASE WHEN type IN ('OBJECT', 'ARRAY') THEN type WHEN atom NOT IN ('"NULL"', '"JSON"') THEN 'VALUE' END
FROM structures, json_tree(structure)
ORDER BY key
