"""The digest of a model's settings, and the rules for every digest that is stored.

A stored digest is taken of a record: plain values and text, spelt out field by field here, in `logs/cache_keys.py` or
in `days/cache_keys.py`. These are version 1 of each record. Their text looks like `repr()` because release 0.1.0 hashed
that, but it no longer follows the classes. If it changed, days whose logs have expired would leave the window, and
`update` would refuse its parent. So:

- A field that is renamed or moved keeps its label and its place in the record.
- A new field is appended only when it differs from its default, and the default must mean what happened before.
- Any other change is a new version of the record, and what the old one named must still be found.

`tests/test_digests.py` pins each digest, and fails when a class has a field that its record ignores.
"""

from adcore.config.inputs import configured_inputs
from adcore.config.schema import Config
from adcore.features.inputs import Input, Inputs
from adcore.files import digest


def model_settings(config: Config) -> str:
    """Return a digest of the settings that an update can't change."""
    features, selection, train, label = config.features, config.selection, config.train, config.label
    return digest(
        inputs_record(configured_inputs(config)),
        [sorted(features.time), sorted(features.conjunctions), sorted(selection.keep), sorted(selection.forbidden)],
        [selection.max_conjunctions, train.bits, train.l2],
        label.column,
        repr(label.window),
        label.use_open_rows,
        *filter(None, [config.logs.count]),
        *([{"training_only": sorted(set(features.training_only))}] if features.training_only else []),
        *([] if selection.past else [{"past": False}]),
        *([{"low_rank": True}] if selection.low_rank else []),
    )


def sql_digest(config: Config) -> str:
    """Return a digest of logs.sql, whatever its spacing, by which a version says how its values were made."""
    return digest((config.logs.sql or "").split())


def inputs_record(inputs: Inputs) -> str:
    """Return the fixed text that stands for a model's inputs in a digest."""
    columns = ", ".join(map(_input_record, inputs.columns)) + ("," if len(inputs.columns) == 1 else "")
    return (
        f"Inputs(columns=({columns}), missing={inputs.missing!r}, timezone={inputs.timezone!r}, "
        f"time_format={inputs.time_format!r}{'' if inputs.respell is None else ', published'})"
    )


def _input_record(column: Input) -> str:
    """Return the fixed text that stands for one input in a digest."""
    return f"Input(name={column.name!r}, kind={column.kind!r}, separator={column.separator!r})"
