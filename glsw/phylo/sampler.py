"""Metropolis-coupled MCMC: independent runs, each of one cold chain and some heated ones."""

from bisect import bisect
from dataclasses import dataclass
from itertools import accumulate
from math import inf, log
from random import Random

from glsw.errors import InputError
from glsw.phylo.chain import Chain
from glsw.phylo.io.newick import Edges
from glsw.phylo.likelihood import Likelihood
from glsw.phylo.models import ModelChoice
from glsw.phylo.moves import Tuning, moves_for
from glsw.phylo.options import ChainOptions
from glsw.phylo.priors import LONGEST_BRANCH
from glsw.phylo.samples import Samples
from glsw.phylo.tree import Tree

_STARTING_LENGTH = 0.02
_SHORTEST_START = 1e-6


@dataclass
class Run:
    rng: Random
    chains: list[Chain]  # the cold one first
    tunings: list[list[Tuning]]  # [temperature][move]; they stay behind when chains swap
    samples: Samples
    swaps: int = 0


class Sampler:
    def __init__(
        self, taxa: int, choice: ModelChoice, options: ChainOptions, start: Edges | None = None
    ) -> None:
        """With no `start`, every chain has a random tree of its own."""
        self.choice, self.options = choice, options
        self.generation = 0
        self.moves = moves_for(taxa, choice.free)
        total = sum(move.weight for move in self.moves)
        self._thresholds = list(accumulate(move.weight / total for move in self.moves))[:-1]
        self._heats = [1 / (1 + options.heating * rank) for rank in range(options.chains)]
        if start is not None:
            lengths = [min(max(each, _SHORTEST_START), LONGEST_BRANCH) for each in start.lengths]
            start = Edges(start.parents, lengths)
        self.runs = [self._new_run(number, taxa, start) for number in range(options.runs)]

    def _new_run(self, number: int, taxa: int, start: Edges | None) -> Run:
        rng, count = Random(f"{self.options.seed} {number}"), self.options.chains
        chains = []
        for rank in range(count):
            tree = Tree.random(taxa, _STARTING_LENGTH, rng) if start is None else Tree.of(start)
            chains.append(Chain(number * count + rank, tree, self.choice.start, self.choice.free))
        tunings = [[Tuning(move.width) for move in self.moves] for _ in chains]
        columns = ["Gen", "LnL", "LnPr", "TL", *self.choice.columns]
        return Run(rng, chains, tunings, Samples(columns, [], []))

    def begin(self, likelihood: Likelihood) -> None:
        """Fill the likelihood's slots, for a new analysis or one that was restored."""
        chains = [chain for run in self.runs for chain in run.chains]
        values = likelihood.evaluate([chain.whole_request() for chain in chains])
        if -inf in values:
            raise InputError(
                f"the data are impossible under {self.choice.text}. Fix no rate at 0, or drop the "
                "values in braces."
            )
        for chain, value in zip(chains, values, strict=True):
            chain.begin(value)
        if not self.runs[0].samples.rows:
            self._sample()

    def step(self, likelihood: Likelihood) -> None:
        """One generation: a proposal for every chain, all judged together, and a swap a run."""
        moves, thresholds = self.moves, self._thresholds
        requests, waiting = [], []
        for run in self.runs:
            rng = run.rng
            for chain, tunings, heat in zip(run.chains, run.tunings, self._heats, strict=True):
                number = bisect(thresholds, rng.random())
                move, tuning = moves[number], tunings[number]
                request = chain.propose(move, rng, tuning.width)
                if request is None:
                    tuning.note(False, move.aim)
                else:
                    requests.append(request)
                    waiting.append((chain, heat, log(1 - rng.random()), tuning, move.aim))
        values = likelihood.evaluate(requests) if requests else []
        for value, (chain, heat, log_uniform, tuning, aim) in zip(values, waiting, strict=True):
            tuning.note(chain.decide(value, heat, log_uniform), aim)
        if len(self._heats) > 1:
            for run in self.runs:
                self._try_swap(run)
        self.generation += 1
        if self.generation % self.options.sample_every == 0:
            self._sample()

    def _try_swap(self, run: Run) -> None:
        chains, heats, random = run.chains, self._heats, run.rng.random
        first, second = int(random() * len(heats)), int(random() * (len(heats) - 1))
        second += second >= first
        one, other = chains[first], chains[second]
        gain = other.log_likelihood + other.log_prior - one.log_likelihood - one.log_prior
        if log(1 - random()) < (heats[first] - heats[second]) * gain:
            chains[first], chains[second] = other, one
            run.swaps += 1

    def _sample(self) -> None:
        for run in self.runs:
            cold = run.chains[0]
            row = [self.generation, cold.log_likelihood, cold.log_prior, sum(cold.tree.lengths)]
            run.samples.rows.append(row + self.choice.row(cold.model))
            run.samples.trees.append(cold.tree.edges())

    def acceptance(self) -> dict[str, float]:
        """The share of each move that the cold chains accepted, and of swaps."""
        shares = {}
        for number, move in enumerate(self.moves):
            tunings = [run.tunings[0][number] for run in self.runs]
            if tried := sum(each.tried for each in tunings):
                accepted = sum(each.accepted + each.accepted_in_batch for each in tunings)
                shares[move.name] = accepted / tried
        if len(self._heats) > 1 and self.generation:
            shares["swap"] = sum(run.swaps for run in self.runs) / self.generation / len(self.runs)
        return shares
