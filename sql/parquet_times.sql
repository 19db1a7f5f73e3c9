SELECT type = 'INT96' FROM parquet_schema(getvariable('{view}_file')) WHERE duckdb_type = 'TIMESTAMP' AND type IS NOT NULL
