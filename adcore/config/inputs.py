"""The model inputs that a config asks for."""

from dataclasses import replace

from adcore.config.schema import Config
from adcore.features.inputs import Input, Inputs


def configured_inputs(config: Config) -> Inputs:
    """Return the inputs that the config's [features] name, with its rules for missing values and times."""
    features, logs = config.features, config.logs
    columns = [
        *(Input(name, "category") for name in features.categorical),
        *(Input(name, "number") for name in features.numeric),
        *(Input(name, "list", separator) for name, separator in features.lists.items()),
        *([Input(logs.time, "time")] if features.time else []),
    ]
    return Inputs((), tuple(sorted(logs.missing)), logs.timezone, logs.time_format).including(columns)


def bidder_inputs(config: Config) -> Inputs:
    """Return the inputs that bidders send, which leaves out the training-only columns."""
    inputs, unknown = configured_inputs(config), config.features.training_only
    return replace(inputs, columns=tuple(column for column in inputs.columns if column.name not in unknown))
