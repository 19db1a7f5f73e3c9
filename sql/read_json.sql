CREATE OR REPLACE TEMP VIEW {view} AS
FROM read_json(
    getvariable('{view}_file'),
    format = getvariable('{view}_layout'),
    records = true,
    columns = getvariable('{view}_columns'),
    hive_partitioning = false
)
