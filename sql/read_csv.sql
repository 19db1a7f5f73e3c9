-- Defines a view of a delimited text file. Lines that don't parse go to a table, for first_reject.sql.
CREATE OR REPLACE TEMP VIEW {view} AS
SELECT {columns}
FROM read_csv(
    getvariable('{view}_file'),
    auto_detect = false,
    header = false,
    hive_partitioning = false,
    columns = getvariable('{view}_columns'),
    delim = getvariable('{view}_separator'),
    skip = getvariable('{view}_skip'),
    quote = getvariable('{view}_quote'),
    escape = getvariable('{view}_escape'),
    null_padding = getvariable('{view}_padded'),
    parallel = NOT getvariable('{view}_padded'),  -- padding and quoted line breaks can't be read in parallel
    nullstr = chr(0),  -- so that only padding is null
    store_rejects = true,
    rejects_table = '{view}_rejects',
    rejects_scan = '{view}_scans'
)
-- Without a header, a writer may leave off a last field that is empty. A line that lacks more was cut short.
WHERE CASE
    WHEN ({second} IS NULL OR {last_but_one} IS NULL OR starts_with({first}, '#Fields:'))
        AND is_comment({first}, getvariable('{view}_comment'), getvariable('{view}_fields')) THEN false
    WHEN {last_but_one} IS NULL AND trim({first}) <> '' THEN error(
        'the line that starts with ' || left({first}, 60) || ' has fewer fields than logs.columns'
        || if(starts_with({first}, '#'), '; if such lines are comments, set logs.comment = "#"', '')
    )
    ELSE {filled}
END
