-- Lines that don't parse go to a table, for first_reject.sql.
CREATE OR REPLACE TEMP VIEW {view} AS
FROM read_csv(
    getvariable('{view}_file'),
    auto_detect = false,
    header = false,
    hive_partitioning = false,
    columns = getvariable('{view}_columns'),
    delim = getvariable('{view}_separator'),
    skip = getvariable('{view}_skip'),
    quote = getvariable('{view}_quote'),
    escape = getvariable('{view}_quote'),
    null_padding = getvariable('{view}_padded'),
    parallel = NOT getvariable('{view}_padded'),  -- padding and quoted line breaks can't be read in parallel
    store_rejects = true,
    rejects_table = '{view}_rejects',
    rejects_scan = '{view}_scans'
)
