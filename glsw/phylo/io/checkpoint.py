"""Checkpoints: all that a sampler needs to go on as if it had never stopped.

The file is gzipped JSON, whose checksum reveals damage and whose floats survive exactly. Any change
to its fields, or to the list of moves, needs a new VERSION, and a way to read the old ones.
"""

import gzip
import hashlib
import json
import os
import zlib
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

from glsw.errors import InputError, OptionError
from glsw.host.io.output import replacing
from glsw.phylo.io.newick import Edges
from glsw.phylo.likelihood.models import Model
from glsw.phylo.mcmc import Chain, Run, Sampler
from glsw.phylo.mcmc.moves import Tuning
from glsw.phylo.mcmc.tree import Tree
from glsw.phylo.plan import Plan
from glsw.phylo.scheme import Scheme

FORMAT, VERSION = "glsw phylo checkpoint", 2

START_AGAIN = "Pick another --prefix, or give --overwrite to start again."


class Checkpoint:
    def __init__(self, path: Path, sampler: Sampler, plan: Plan, start: Edges | None) -> None:
        self.path, self._sampler = path, sampler
        alignment = plan.data
        self._inputs = {
            "alignment": _digest(alignment.names, alignment.states.tobytes()),
            "model": _digest(_models_record(plan)),
            "starting tree": start and _digest([start.parents, start.lengths]),
        }

    def save(self) -> None:
        sampler = self._sampler
        document = {
            "format": FORMAT,
            "version": VERSION,
            "inputs": self._inputs,
            "options": asdict(sampler.options),
            "generation": sampler.generation,
            "runs": [_run_record(run) for run in sampler.runs],
        }
        text = json.dumps(document, separators=(",", ":"))
        with replacing(self.path) as stream:
            stream.write(gzip.compress(text.encode(), 1, mtime=0))
            stream.flush()
            os.fsync(stream.fileno())  # or a power cut could leave the new name with no content

    def restore(self) -> None:
        try:
            document = json.loads(gzip.decompress(self.path.read_bytes()))
            if document["format"] != FORMAT:
                raise ValueError(document["format"])
            self._check(document)
            if document["version"] == 1:
                _upgrade(document, self._sampler)
            self._sampler.generation = int(document["generation"])
            for number, run in enumerate(self._sampler.runs):
                _restore_run(run, number, document["runs"][number], self._sampler.scheme)
        except (InputError, OptionError):
            raise
        except (
            gzip.BadGzipFile,
            zlib.error,
            EOFError,
            LookupError,
            TypeError,
            ValueError,
        ) as error:
            raise InputError(
                f"{self.path}: is damaged, or is not a checkpoint of glsw phylo. {START_AGAIN}"
            ) from error

    def _check(self, document: dict[str, Any]) -> None:
        if document["version"] > VERSION:
            raise InputError(
                f"{self.path}: has format {document['version']}, and this glsw reads up to "
                f"{VERSION}. Upgrade glsw to resume it. {START_AGAIN}"
            )
        differences = [
            f"another {name}"
            for name, digest in self._inputs.items()
            if document["inputs"][name] != digest
        ]
        for name, value in asdict(self._sampler.options).items():
            if (saved := document["options"][name]) != value:
                option = f"--{name.replace('_', '-')}"
                switch = option if saved else f"no {option}"
                differences.append(switch if isinstance(saved, bool) else f"{option} {saved}")
        if differences:
            raise OptionError(
                f"{self.path}: is from an analysis with {' and '.join(differences)}. {START_AGAIN}"
            )


def _models_record(plan: Plan) -> list[Any]:
    scheme = plan.scheme
    if len(scheme.starts) == 1 and scheme.branches == Scheme(()).branches:  # as in version 1
        return [[each.name for each in scheme.parameters], _values(scheme.starts[0])]
    return [plan.sizes, astuple(scheme)]


def _values(model: Model) -> tuple[Any, ...]:
    """As version 1 had them, unless the model is one that it lacked."""
    values = astuple(model)
    return values[:5] if values[5:] == astuple(Model())[5:] else values


def _upgrade(document: dict[str, Any], sampler: Sampler) -> None:
    """Version 1 had one model to a chain, and lacked the guided moves, which come last."""
    fresh = [(move.width,) for move in sampler.moves if move.name.startswith("parsimony")]
    for run in document["runs"]:
        run["tunings"] = [row + fresh for row in run["tunings"]]
        for chain in run["chains"]:
            chain["models"] = [chain.pop("model")]


def _digest(value: object, more: bytes = b"") -> str:
    # Rounded, because Python's versions differ in the last bit of a sum.
    rounded = json.loads(json.dumps(value), parse_float=lambda text: f"{float(text):.10g}")
    return hashlib.sha256(json.dumps(rounded).encode() + more).hexdigest()


def _run_record(run: Run) -> dict[str, Any]:
    return {
        "random": run.rng.getstate()[:2],
        "swaps": run.swaps,
        "chains": [_chain_record(chain) for chain in run.chains],
        "tunings": [[astuple(tuning) for tuning in row] for row in run.tunings],
        "rows": run.samples.rows,
        "trees": [(tree.parents, tree.lengths) for tree in run.samples.trees],
    }


def _chain_record(chain: Chain) -> dict[str, Any]:
    tree = chain.tree
    return {
        "tree": (tree.parents, tree.left, tree.right, tree.lengths),
        "models": [asdict(model) for model in chain.models],
    }


def _restored_model(record: dict[str, Any]) -> Model:
    values: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in record.items()}
    return Model(**values)


def _restore_run(run: Run, number: int, record: dict[str, Any], scheme: Scheme) -> None:
    generator, words = record["random"]
    run.rng.setstate((generator, tuple(words), None))
    run.swaps = record["swaps"]
    for rank in range(len(run.chains)):
        saved = record["chains"][rank]
        models = tuple(map(_restored_model, saved["models"]))
        chain_number = number * len(run.chains) + rank
        run.chains[rank] = Chain(chain_number, Tree(*saved["tree"]), scheme, models)
        tunings = zip(record["tunings"][rank], run.tunings[rank], strict=True)
        run.tunings[rank] = [Tuning(*fields) for fields, _ in tunings]
    run.samples.rows = record["rows"]
    run.samples.trees = [Edges(*tree) for tree in record["trees"]]
