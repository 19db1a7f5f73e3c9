-- Returns, for each TIMESTAMP in a Parquet file's schema, depth first, whether it is stored as INT96.
SELECT type = 'INT96' FROM parquet_schema(getvariable('{view}_file')) WHERE duckdb_type = 'TIMESTAMP' AND type IS NOT NULL
