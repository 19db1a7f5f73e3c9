from decimal import Decimal

import numpy as np
import pytest

from adcore.features.lists import printed_items

AWKWARD = ["a, b", "it's", 'say "hi"', "é\\n", "[x]", "", "None"]


@pytest.mark.parametrize(
    ("text", "items"),
    [
        (str(AWKWARD), AWKWARD),
        (str(np.array(AWKWARD * 5)), AWKWARD * 5),
        ('["a","\\u00e9\\ud83d\\ude42\\/",null,7]', ["a", "é🙂/", "", "7"]),
        ("[1, 2]", ["1", "2"]),
        ("[ 1 20]", ["1", "20"]),
        (str(np.array([1, 2.5, np.nan])), ["1.0", "2.5", ""]),
        (str(np.array([1e-5, 2.5])), ["1e-05", "2.5"]),
        (str([np.str_("a"), np.int64(7), Decimal("0.30"), None]), ["a", "7", "0.3", ""]),
        ("[New York, 007]", ["New York", "007"]),
        ("[New York]", ["New York"]),
        ("('a',)", ["a"]),
        ("{'a', 'b'}", ["a", "b"]),
        (" [] ", []),
        *((text, None) for text in ["a,b", "[a],[b]", "[a] b", "(none)", "{macro}", "[[1], [2]]"]),
    ],
)
def test_a_printed_list_gives_its_items(text, items):
    assert printed_items(text, "|") == items


def test_a_list_that_numpy_shortened_is_an_error():
    with pytest.raises(ValueError, match="NumPy left items out"):
        printed_items(str(np.arange(1001)), "|")


def test_a_bracketed_list_may_have_its_own_separator():
    assert [printed_items(text, "|") for text in ("[a|b]", "['a|b']", "[a b]")] == [["a", "b"], ["a|b"], ["a b"]]
