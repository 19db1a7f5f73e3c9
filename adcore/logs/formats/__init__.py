"""One module for each log format. `reader.py` opens a file with the module for the format that `detection.py` finds.

To add a format, write a module here that defines a DuckDB view of the file, as `parquet.py` does, with its query in
sql/read_<format>.sql. Recognise the file in `detection.unpack`, by its first bytes if it is binary (and take it out of
`_UNREADABLE`) or by `_FORMATS_BY_SUFFIX` if it is text. Then call the module from `reader.open_file`, which reads any
format that it doesn't know as delimited text, and add the format's name to `Logs.format` in `config/schema.py`.
Everything after that sees only the view. DuckDB installs no extension, so a format that it lacks needs a library that
hands it Arrow. Follow Parquet through `unpack`, which takes it plain or compressed. The formats are also listed in its
message, `cli/init.py`, docs/configuration.md and README.md.
"""
