-- A sample for guessing at columns, as text.
SELECT {columns} FROM sampled USING SAMPLE reservoir({rows} ROWS) REPEATABLE (0)
