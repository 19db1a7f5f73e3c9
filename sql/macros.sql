-- Defines the macros that every connection has, for parsing times, numbers, keys and lists.

-- The instant for a number of seconds, milliseconds, microseconds or nanoseconds since the epoch, told apart by size.
CREATE MACRO from_epoch(n) AS try_cast(
    CASE WHEN n < 1e11 THEN n * 1e6 WHEN n < 1e14 THEN n * 1e3 WHEN n < 1e17 THEN n ELSE n / 1e3 END AS BIGINT
);

-- These abbreviations each stand for several zones, of which DuckDB would pick one: BST would be Bangladesh.
CREATE MACRO has_ambiguous_zone(text) AS CASE
    WHEN ends_with(text, 'T') THEN regexp_matches(text, ' ([ABCINS]ST|A[CR]T|ECT)$') ELSE false
END;

-- The instant for ISO 8601 text or a number since the epoch. A time without an offset is in the connection's zone,
-- which is the logs'.
CREATE MACRO from_iso(text) AS CASE WHEN NOT has_ambiguous_zone(text) THEN coalesce(
    CASE WHEN NOT contains(text, ':') THEN from_epoch(try_cast(text AS DOUBLE)) END,  -- a cast that fails is slow
    epoch_us(try_cast(text AS TIMESTAMPTZ)),
    -- The cast takes neither a space before an offset nor a comma before a fraction.
    epoch_us(try_cast(replace(regexp_replace(trim(text), ' (Z|[-+]\d\d(:?\d\d)?)$', '\1'), ',', '.') AS TIMESTAMPTZ))
) END;

-- The instant for text in a strptime format, or null.
CREATE MACRO from_format(text, format) AS epoch_us(try_strptime(text, format)::TIMESTAMPTZ);

-- Text as a number, with true as 1 and false as 0, or null.
CREATE MACRO as_number(text) AS coalesce(
    try_cast(text AS DOUBLE), list_position(['false', 'true'], lower(trim(text))) - 1
);

-- Text as a join key, or null for a missing value. 7, 7.0 and '7.0' are one key.
CREATE MACRO as_key(text) AS CASE
    WHEN text = '' OR list_contains(getvariable('missing'), text) THEN NULL
    WHEN contains(text, '.') THEN regexp_replace(text, '^(-?(?:0|[1-9][0-9]*))\.0+$', '\1')
    ELSE text
END;

-- A number rounded to two significant digits, which is its level in a contingency table, or null if it is missing.
CREATE MACRO two_digits(number) AS CASE
    WHEN list_contains(getvariable('missing_numbers'), number) THEN NULL
    WHEN number = 0 THEN 0
    WHEN abs(number) > 1e15 THEN sign(number) * 1e15
    WHEN NOT isnan(number) THEN round(number, 1 - floor(log10(abs(number)))::INTEGER)
END;

-- Whether a line that isn't a whole row is a comment. A #Fields line that differs from the first is not.
CREATE MACRO is_comment(line, marker, fields) AS coalesce(
    starts_with(line, marker::VARCHAR) AND NOT contains(line, chr(10))
    AND (NOT starts_with(line, '#Fields:') OR starts_with(coalesce(fields::VARCHAR, line), trim(line))),
    false
);

-- A number with a decimal comma, respelt: 0,5 and 1.234,5 become 0.5 and 1234.5. Other text stays as it is.
CREATE MACRO text_with_point(text) AS CASE
    WHEN regexp_full_match(text, '\s*[-+]?(\d*|[1-9]\d?\d?(\.\d\d\d)+),\d+([eE][-+]?\d+)?\s*')
        THEN replace(replace(text, '.', ''), ',', '.')
    ELSE text
END;

-- A category with its decimal comma respelt, unless it ends in a zero, as the size 300,250 does.
-- Only the shortest form of a number can match a bidder's float.
CREATE MACRO category_with_point(text) AS CASE WHEN regexp_matches(text, ',\d*[1-9]0+$') THEN text ELSE text_with_point(text) END;

-- A numeric column's text with its decimal comma respelt and its thousands joined. 1.234 is ambiguous, and an error.
CREATE MACRO number_with_point(text) AS CASE
    WHEN NOT regexp_full_match(text, '\s*[-+]?[1-9]\d?\d?(\.\d\d\d)+\s*') THEN text_with_point(text)
    WHEN text LIKE '%.%.%' THEN replace(text, '.', '')
    WHEN text IS NOT NULL THEN error(
        'the number ' || text || ' is ambiguous where logs.decimal is ","; write it without a point'
    )
END;

-- A DECIMAL as text, as features/values.py spells it. DuckDB writes .30 where the type has no digit before the point.
CREATE MACRO decimal_text(number) AS CASE
    WHEN number <> 0 AND abs(number) < 0.0001 THEN number::VARCHAR::DOUBLE::VARCHAR
    ELSE regexp_replace(regexp_replace(number::VARCHAR, '^(-?)\.', '\10.'), '\.0*$|(\.\d*[1-9])0+$', '\1')
END;

-- The items of a list that is written as text, in brackets or with separators.
-- printed_items is the scorer's own function, and only texts in brackets pay for calling it.
CREATE MACRO text_items(text, separator) AS coalesce(
    CASE WHEN regexp_matches(text, '^\s*[\[({{]') AND NOT list_contains(getvariable('missing'), text)
        THEN printed_items(text, separator)
    END,
    string_split(text, separator)
);

-- The items of a JSON value that is an array, or text with separators. An object is an error.
CREATE MACRO json_items(value, separator) AS CASE
    WHEN json_type(value) = 'ARRAY' THEN from_json(value, '["VARCHAR"]')
    WHEN json_type(value) = 'OBJECT' THEN error('the object ' || left(value, 60) || ' is not a list')
    ELSE text_items(value ->> '$', separator)
END;

-- A list's distinct items, without missing values. A list with none has the single item "no value".
CREATE MACRO list_items(items) AS list_distinct(coalesce(
    nullif(list_filter(items, lambda item: item IS NOT NULL AND NOT list_contains(getvariable('missing'), item)), []),
    ['']
));
