"""Filling in the HTML templates of this folder."""

import jinja2

from adcore.night.outcome import as_sentence

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("adcore.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters["sentence"] = as_sentence


def render(template: str, **values: object) -> str:
    """Return a template's HTML with these values, whose text is escaped."""
    return _ENVIRONMENT.get_template(template).render(**values)
