SELECT Delimiter, SkipRows
FROM sniff_csv(getvariable('{view}_file'), all_varchar = true, header = true, comment = '', ignore_errors = true)
