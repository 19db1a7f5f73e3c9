-- A sample for guessing at columns, as text.
SELECT {columns} FROM (FROM result USING SAMPLE reservoir({rows} ROWS) REPEATABLE (0))
