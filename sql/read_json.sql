-- Defines a view of a JSON file, with a column for each top-level field of its records.
CREATE OR REPLACE TEMP VIEW {view} AS
FROM read_json(
    getvariable('{view}_file'),
    format = getvariable('{view}_layout'),
    records = true,
    columns = getvariable('{view}_columns'),
    hive_partitioning = false
)
