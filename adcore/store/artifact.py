"""Artifacts: the files of one version of a model, and packing a model into them and back."""

import hashlib
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ValidationError

from adcore.errors import StoreError
from adcore.features.factors import Factor
from adcore.features.inputs import Input, Inputs
from adcore.model.low_rank import Embedding, LowRankTerm
from adcore.model.model import Model, Weights
from adcore.model.posterior import Posterior
from adcore.store.records import (
    FORMAT_VERSION,
    LOW_RANK_FORMAT,
    Description,
    FactorRecord,
    InputRecord,
    Manifest,
    Record,
)

MANIFEST, CHECKSUM, WEIGHTS, VECTORS = ("manifest.json", "manifest.sha256", "weights.safetensors", "vectors.json")
POSTERIOR, FOLDING = "posterior.safetensors", "folding.safetensors"

Document = TypeVar("Document", bound=Record)
Files = Mapping[str, bytes]


@dataclass(frozen=True)
class Artifact:
    """One version's files in memory, with its parsed manifest."""

    manifest: Manifest
    files: Files
    """The contents by name, in an order that is safe to write them in: the manifest last."""

    def model(self) -> Model:
        """Build the model from the manifest and the weights file."""
        manifest, tensors = self.manifest, safetensors.numpy.load(self.files[WEIGHTS])
        columns = {record.name: Input(record.name, record.kind, record.separator) for record in manifest.inputs}
        respell = tuple((record.name, frozenset(record.respell)) for record in manifest.inputs)

        def embedding(term: int, side: int) -> Embedding:
            return Embedding(*(tensors[_tensor_name(term, side, array)] for array in Embedding._fields))

        return Model(
            Inputs(tuple(columns.values()), manifest.missing, manifest.timezone, manifest.time_format, respell),
            tuple(Factor(record.name, columns[record.input], record.part, record.edges) for record in manifest.factors),
            manifest.features,
            Weights(manifest.bits, manifest.intercept, tensors["slots"], tensors["weights"]),
            tuple(
                LowRankTerm(pair, (embedding(term, 0), embedding(term, 1)), manifest.bits)
                for term, pair in enumerate(manifest.low_rank)
            ),
        )

    def posterior(self) -> Posterior:
        """Build the weights' posterior. Raise StoreError if the version has none, or was read without it."""
        if POSTERIOR not in self.files:
            raise StoreError(f"{self.manifest.version} has no posterior; a full night makes a version with one")
        tensors = safetensors.numpy.load(self.files[POSTERIOR])
        l2 = dict(zip(self.manifest.features, tensors["feature_prior"].tolist(), strict=True))
        intercept = float(tensors["intercept_precision"][0])
        return Posterior(self.model().weights, tensors["precision"], tensors["prior"], intercept, l2)

    def vectors(self) -> list[dict[str, Any]]:
        """Return the test vectors: made-up requests, with the slots and probabilities that a scorer must reproduce."""
        return list(json.loads(self.files[VECTORS]))


def format_of(model: Model) -> int:
    """Return the format that a model is stored in: the oldest that can hold it, so that most bidders can read it."""
    return LOW_RANK_FORMAT if model.low_rank else FORMAT_VERSION


def _tensor_name(term: int, side: int, array: str) -> str:
    """Return the name in the weights file of an array of a low-rank term's embedding."""
    return f"low_rank.{term}.{side}.{array}"


def pack(
    model: Model,
    posterior: Posterior,
    description: Description,
    vectors: list[dict[str, Any]],
    other_files: Files | None = None,
) -> Artifact:
    """Serialise a model, its posterior and its test vectors into an artifact, with a manifest and checksums.

    The weights are taken from the posterior, so they must be the model's.
    """
    weights = posterior.weights
    precisions = {
        "precision": posterior.precision,
        "prior": posterior.prior,
        "feature_prior": np.array([posterior.l2[feature] for feature in model.features], np.float32),
        "intercept_precision": np.array([posterior.intercept_precision], np.float32),
    }
    embeddings = {
        _tensor_name(number, side, name): np.ascontiguousarray(array)
        for number, term in enumerate(model.low_rank)
        for side, embedding in enumerate(term.embeddings)
        for name, array in embedding._asdict().items()
    }
    files = {
        WEIGHTS: safetensors.numpy.save({"slots": weights.slots, "weights": weights.values} | embeddings),
        POSTERIOR: safetensors.numpy.save(precisions),
        VECTORS: json.dumps(vectors, allow_nan=False).encode(),
        **(other_files or {}),
    }
    manifest = Manifest(
        **dict(description),
        format_version=format_of(model),
        inputs=[
            InputRecord(**asdict(column), respell=tuple(sorted(model.inputs.respelling(column))))
            for column in model.inputs.columns
        ],
        missing=model.inputs.missing,
        timezone=model.inputs.timezone,
        time_format=model.inputs.time_format,
        factors=[FactorRecord(name=f.name, input=f.input.name, part=f.part, edges=f.edges) for f in model.factors],
        features=model.features,
        low_rank=tuple(term.pair for term in model.low_rank),
        bits=weights.bits,
        intercept=weights.intercept,
        files={name: _sha256(content) for name, content in files.items()},
    )
    encoded = manifest.encoded()
    return Artifact(manifest, files | {CHECKSUM: f"{_sha256(encoded)}  {MANIFEST}\n".encode(), MANIFEST: encoded})


def unpack(read: Callable[[str], bytes], location: str, optional: Collection[str]) -> Artifact:
    """Read a version's files through `read`, verify their checksums and return the artifact.

    The files that scoring doesn't need are read only if `optional` names them.
    `location` is for error messages.
    """
    encoded = read(MANIFEST)
    manifest = parse(Manifest, encoded, f"{location}/{MANIFEST}")
    checksum = read(CHECKSUM)
    _verify_checksum(encoded, checksum[:64].decode(errors="replace"), f"{location}/{MANIFEST}")
    files = {}
    for name in (WEIGHTS, VECTORS, *(name for name in optional if name in manifest.files)):
        files[name] = read(name)
        _verify_checksum(files[name], manifest.files.get(name, ""), f"{location}/{name}")
    return Artifact(manifest, files | {CHECKSUM: checksum, MANIFEST: encoded})


class _FormatHeader(BaseModel):
    """A document's format version alone, which is checked before the rest is parsed."""

    format_version: int = FORMAT_VERSION


def parse(kind: type[Document], content: bytes, location: str) -> Document:
    """Parse a stored JSON document. Raise StoreError if it is corrupt, or in another format version."""
    try:
        if (found := _FormatHeader.model_validate_json(content).format_version) not in kind.formats:
            known = " and ".join(map(str, kind.formats))
            raise StoreError(f"{location}: format version {found}, but this adcore reads {known}; upgrade it")
        return kind.model_validate_json(content)
    except ValidationError as error:
        first = error.errors()[0]
        cause = " ".join([*map(str, first["loc"]), first["msg"]])
        raise StoreError(f"{location}: corrupt: {cause}; {kind.remedy}") from None


def _verify_checksum(content: bytes, expected: str, location: str) -> None:
    """Raise StoreError unless the content has the expected SHA-256."""
    if (found := _sha256(content)) != expected:
        cause = f"its SHA-256 checksum is {found[:12]}..., not {expected[:12]}..."
        raise StoreError(f"{location}: corrupt: {cause}; {Manifest.remedy}")


def _sha256(content: bytes) -> str:
    """Return the content's SHA-256 in hex."""
    return hashlib.sha256(content).hexdigest()
