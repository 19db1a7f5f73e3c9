"""Parsing printed lists: lists that were saved as text, as pandas, NumPy, Spark and JSON writers do."""

import ast
import json
import re
from contextlib import suppress

PRINTED_START = r"""^\s*(\[|[({]['"])"""
"""A pattern for the start of a text that may be a printed list."""

_BRACKETED = re.compile(r"""\s*(?:\[(.*)\]|\((['"].*)\)|\{(['"].*)\})\s*""", re.DOTALL)
_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_NUMBER = r"[-+]?\d+\.?\d*(?:e[-+]\d+)?"
_WRAPPED = re.compile(rf"(?:np\.\w+|Decimal)\(({_QUOTED}|[^()]*)\)")
_WITH_COMMAS = re.compile(rf"""\s*(?:({_QUOTED}|{_WRAPPED.pattern})\s*|([^,\[\]{{}}\s][^,\[\]{{}}]*)|)(?:,|\Z)""")
_WITH_SPACES = re.compile(rf"\s*(?:({_QUOTED})|({_NUMBER}|True|False|None|nan|\.\.\.))(?:\s+|\Z)")
_NO_VALUE = ("None", "null", "NULL", "nan", "NaN", "<NA>")


def printed_items(text: str, separator: str) -> list[str] | None:
    """Return the items of a text such as ['a', 'b'], ['a' 'b'], ["a","b"], [a, b] or [a|b], and None for any other."""
    if not (bracketed := _BRACKETED.fullmatch(text)):
        return None
    body = bracketed[bracketed.lastindex or 0].strip()
    for pattern in (_WITH_SPACES, _WITH_COMMAS):
        tokens, position = [], 0
        while position < len(body) and (item := pattern.match(body, position)):
            tokens.append((item[item.lastindex] if item.lastindex else "").strip())
            position = item.end()
        if position == len(body):
            if pattern is _WITH_SPACES and "..." in tokens:
                raise ValueError(f"NumPy left items out of the list {text[:40]!r}; save it as JSON or Parquet")
            if len(tokens) == 1 and not re.search("['\"]", body):
                tokens = body.split(separator)
            return [_item_text(token) for token in tokens]
    return None


def _item_text(token: str) -> str:
    """Return the text of a printed list's item, without quotes or a wrapper such as np.int64(). A null gives ""."""
    if wrapped := _WRAPPED.fullmatch(token):
        token = _item_text(wrapped[1])
        return token.rstrip("0").rstrip(".") if wrapped[0].startswith("Decimal") and "." in token else token
    if re.fullmatch(_QUOTED, token):
        if "\\" in token:
            for parse in (json.loads, ast.literal_eval):
                with suppress(ValueError, SyntaxError):
                    return str(parse(token))
        return token[1:-1]
    if re.fullmatch(r"-?\d+\.(\d*e[-+]\d+)?", token):  # NumPy's 1. and 1.0e-05
        return repr(float(token))
    return "" if token in _NO_VALUE else token
