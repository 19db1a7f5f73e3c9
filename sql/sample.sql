-- Returns a repeatable random sample of a file's rows, as text, for guessing what its columns are.
SELECT {columns} FROM (FROM result USING SAMPLE reservoir({rows} ROWS) REPEATABLE (0))
