-- Defines a view of a Parquet file.
CREATE OR REPLACE TEMP VIEW {view} AS
SELECT {columns} FROM read_parquet(getvariable('{view}_file'), hive_partitioning = false)
