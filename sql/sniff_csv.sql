-- Returns DuckDB's guess at a delimited file's separator, and at the number of lines above its header.
SELECT Delimiter, SkipRows
FROM sniff_csv(getvariable('{view}_file'), all_varchar = true, header = true, comment = '', ignore_errors = true)
