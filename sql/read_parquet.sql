CREATE OR REPLACE TEMP VIEW {view} AS
FROM read_parquet(getvariable('{view}_file'), hive_partitioning = false)
