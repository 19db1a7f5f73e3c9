from decimal import Decimal
from uuid import UUID

import mmh3
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adcore.errors import InputError
from adcore.features.inputs import Input, Inputs
from adcore.features.levels import Levels, conjoin
from adcore.serving.batches import encode_columns

SITE, TAGS = Input("site", "category"), Input("tags", "list", ",")


def hashes(values, missing=()):
    return encode_columns(Inputs((SITE,), missing), {"site": values})[SITE.encoded_name].to_pylist()


def oracle(text, name="site"):
    return mmh3.hash(text, mmh3.hash(name, signed=False), signed=False)


@given(st.lists(st.text(max_size=40).map(lambda text: text + "x") | st.text("abc", max_size=13), min_size=1))
def test_hashes_are_mmh3_seeded_by_the_name(texts):
    assert hashes(pa.array(texts)) == [oracle(text) for text in texts]


def test_fixed_vectors():
    assert hashes(["", "a17", "広告"]) == [1051795494, 3394551294, 4225736611]
    members = {"a": Levels(np.array([1, 2**32 - 1], np.uint32)), "b": Levels(np.array([2, 7], np.uint32))}
    assert conjoin(members, ("a", "b")).values.tolist() == [2117216093, 2851882025]


@pytest.mark.parametrize(
    ("text", "spellings"),
    [
        ("7", [7, 7.0, "7", "7.0", "7.000", np.int8(7), np.float32(7), Decimal("7.00"), b"7"]),
        ("-120", [-120, -120.0, "-120.0"]),
        ("0", [0, -0.0, "-0", "-0.0", "0.0"]),
        ("17.1", [17.1, np.float32(17.1), "17.1"]),
        ("00000000-0000-0000-0000-000000000007", [UUID(int=7)]),
        ("true", [True, np.True_, "True", "TRUE"]),
        ("", [None, float("nan"), "", "null", -1, "-1.0"]),
        *((text, [text]) for text in ["007", "007.0", "17.10", "12e3", "NO", "NA", " 7", ".0", "7.", "1.0.0", "100"]),
    ],
)
def test_spellings_of_a_value_hash_alike_in_python_and_in_arrow(text, spellings):
    missing = ("null", "-1")
    assert hashes(spellings, missing) == [oracle(text)] * len(spellings)
    for spelling in spellings:
        value, arrow_type = (spelling.bytes, pa.uuid()) if isinstance(spelling, UUID) else (spelling, None)
        assert hashes(pa.array([value, None], arrow_type), missing) == [oracle(text), oracle("")]


@pytest.mark.parametrize("values", [[2.0**60], pa.array([2.0**60]), np.array([2**25], np.float32), [float("inf")]])
def test_a_float_id_that_has_lost_digits_is_an_error(values):
    with pytest.raises(InputError, match=r"input 'site'.*lost digits"):
        hashes(values)


def test_slices_dictionaries_and_views_hash_like_plain_text():
    plain = pa.array(["a", None, "bb", "a", "a longer value than twelve"])
    for array in (plain.dictionary_encode(), plain.cast(pa.large_string()), plain.cast(pa.string_view())):
        assert hashes(array[1:]) == hashes(plain)[1:]


@given(st.lists(st.lists(st.text("abcdef", max_size=3), max_size=60), min_size=1, max_size=5))
def test_a_list_is_the_set_of_its_items(rows):
    expected = [sorted({oracle(item, "tags") for item in row if item} or {oracle("", "tags")}) for row in rows]
    for column in (rows, pa.array([",".join(row) for row in rows])):
        assert encode_columns(Inputs((TAGS,)), {"tags": column})[TAGS.encoded_name].to_pylist() == expected
