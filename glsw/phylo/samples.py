"""What one run of the sampler drew."""

from dataclasses import dataclass, field

from glsw.phylo.io.newick import Edges


@dataclass
class Samples:
    """One row and one tree for each sampled generation of a run's cold chain."""

    columns: list[str]  # MrBayes's names: Gen, LnL, LnPr, TL, then the model's parameters
    rows: list[list[float]] = field(default_factory=list, repr=False)
    trees: list[Edges] = field(default_factory=list, repr=False)
