-- Seconds, milliseconds, microseconds or nanoseconds since the epoch, told apart by size.
CREATE MACRO from_epoch(n) AS try_cast(
    CASE WHEN n < 1e11 THEN n * 1e6 WHEN n < 1e14 THEN n * 1e3 WHEN n < 1e17 THEN n ELSE n / 1e3 END AS BIGINT
);

-- A time without an offset is in the connection's zone, which is the logs'.
CREATE MACRO from_iso(text) AS coalesce(
    from_epoch(try_cast(text AS DOUBLE)), epoch_us(try_cast(text AS TIMESTAMPTZ))
);

CREATE MACRO from_format(text, format) AS epoch_us(try_strptime(text, format)::TIMESTAMPTZ);

CREATE MACRO as_number(text) AS coalesce(
    try_cast(text AS DOUBLE), CASE lower(trim(text)) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END
);

-- 7, 7.0 and '7.0' are one key.
CREATE MACRO as_key(text) AS CASE
    WHEN text = '' OR list_contains(getvariable('missing'), text) THEN NULL
    WHEN contains(text, '.') THEN regexp_replace(text, '^(-?(?:0|[1-9][0-9]*))\.0+$', '\1')
    ELSE text
END;

CREATE MACRO two_digits(number) AS CASE
    WHEN list_contains(getvariable('missing_numbers'), number) THEN NULL
    WHEN number = 0 THEN 0
    WHEN abs(number) > 1e15 THEN sign(number) * 1e15
    WHEN NOT isnan(number) THEN round(number, 1 - floor(log10(abs(number)))::INTEGER)
END;

CREATE MACRO json_items(value, separator) AS CASE
    WHEN json_type(value) = 'ARRAY' THEN from_json(value, '["VARCHAR"]')
    ELSE string_split(value ->> '$', separator)
END;

-- A list is a set, and one without items has the single item "no value".
CREATE MACRO list_items(items) AS list_distinct(coalesce(
    nullif(list_filter(items, lambda item: item IS NOT NULL AND NOT list_contains(getvariable('missing'), item)), []),
    ['']
));
