"""A fitted classifier's summary, as text and as HTML for a notebook."""

from collections.abc import Iterator, Sequence

from adcore.features.levels import feature_name
from adcore.night.outcome import describe_metrics
from adcore.report.rendering import render
from adcore.store.records import Manifest


def as_text(manifest: Manifest, facts: Sequence[tuple[str, str]]) -> str:
    """Return the summary as lines of text: these facts, those of the manifest, and a line for each feature."""
    features = [("feature", "λ", "gain"), *_features(manifest)]
    width = max(len(name) for name, *_ in features)
    lines = [f"{label:<10}{fact}" for label, fact in (*facts, *_facts(manifest))]
    return "\n".join([*lines, "", *(f"{name:<{width}}{l2:>10}{gain:>10}".rstrip() for name, l2, gain in features)])


def as_html(manifest: Manifest, facts: Sequence[tuple[str, str]]) -> str:
    """Return the summary as HTML."""
    return render("classifier.html", facts=[*facts, *_facts(manifest)], features=list(_features(manifest)))


def _facts(manifest: Manifest) -> Iterator[tuple[str, str]]:
    """Yield a label and a text for the holdout's metrics, and for each reason why features were dropped."""
    metrics, dropped = manifest.metrics, manifest.training.dropped
    yield "holdout", f"{metrics.rows:,} rows: {describe_metrics(metrics)}"
    for reason in dict.fromkeys(dropped.values()):
        if names := [name for name in manifest.training.dropped_features if dropped[name] == reason]:
            yield "dropped", f"{', '.join(names)} ({reason})"


def _features(manifest: Manifest) -> Iterator[tuple[str, str, str]]:
    """Yield each feature's name and λ, and a selected conjunction's gain in nats. The smallest λ is first.

    The low-rank terms follow, with their gains.
    """
    training = manifest.training
    gains = {feature_name(each.winner): f"{each.gain:,.0f}" for each in training.selection}
    for name in sorted(map(feature_name, manifest.features), key=lambda name: training.l2[name]):
        yield name, f"{training.l2[name]:,.2f}", gains.get(name, "")
    for name, gain in training.low_rank.items():
        yield name, "", f"{gain:,.0f}"
