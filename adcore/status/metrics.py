"""Models' statuses as Prometheus metrics. deploy/alerts.yaml has rules on them."""

from collections.abc import Iterable
from pathlib import Path
from typing import get_args

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from adcore.files import atomic_write
from adcore.status.status import ConcernKind, Status


def exposition(statuses: Iterable[Status]) -> bytes:
    """Return the models' metrics in Prometheus's text format."""
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"adcore_{name}", meaning, ["model", *labels], registry=registry)

    read_at = gauge("status_timestamp_seconds", "When the store was read.")
    concerns = gauge("concerns", "How many things of a kind need a person.", "kind")
    live = gauge("live_version_info", "1 for the version that is live.", "version")
    trained_until = gauge("live_trained_until_timestamp_seconds", "The time of the live version's newest row.")
    age = gauge("live_age_seconds", "The time since the live version's newest row.")
    incidents = gauge("open_incidents", "The incidents that leave rows out, and that nobody has accepted.")
    log_loss = gauge("live_log_loss", "The live versions' log loss on the latest day that was measured.")
    gain = gauge("live_gain_ratio", "The share by which that is below a constant's.")
    calibration = gauge("live_calibration_ratio", "Predicted over observed positives on that day.")
    by_segment = gauge("segment_calibration_ratio", "The same in the least calibrated segments.", "column", "level")

    kinds = get_args(ConcernKind)
    for status in statuses:
        model, day = status.name, next(iter(status.performance), None)
        figures: dict[Gauge, float | None] = {
            read_at: status.at.timestamp(),
            trained_until: status.trained_until.timestamp() if status.trained_until else None,
            age: status.age_seconds,
            incidents: None if status.error else len(status.incidents),
            log_loss: day.log_loss if day else None,
            gain: day.gain if day else None,
            calibration: day.overall.predicted_over_observed if day else None,
        }
        samples: list[tuple[Gauge, tuple[str, ...], float | None]] = [(of, (), value) for of, value in figures.items()]
        samples += [(concerns, (kind,), sum(each.kind == kind for each in status.concerns)) for kind in kinds]
        samples += [(live, (status.live,), 1)] if status.live else []
        for segment in day.worst_segments if day else ():
            samples.append((by_segment, (segment.column, segment.level), segment.predicted_over_observed))
        for metric, labels, value in samples:
            if value is not None:
                metric.labels(model, *labels).set(value)
    return generate_latest(registry)


def write_metrics(statuses: Iterable[Status], path: Path) -> None:
    """Write the models' metrics to a file, so that a collector never reads half of it."""
    with atomic_write(path) as temporary:
        temporary.write_bytes(exposition(statuses))
