"""Metropolis-coupled MCMC: independent runs, each of one cold chain and some heated ones.

The priors are MrBayes's defaults, as logarithms of densities.
"""

from bisect import bisect
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from math import inf, lgamma, log, log1p
from random import Random
from typing import Any

from glsw.errors import InputError
from glsw.phylo.io.newick import Edges
from glsw.phylo.likelihood import NO_SLOT, Likelihood, Request, slot_count
from glsw.phylo.likelihood.models import LEAST_ALPHA, LEAST_SHARE, MOST_ALPHA, Model, ModelChoice
from glsw.phylo.mcmc.moves import Move, Tuning, moves_for
from glsw.phylo.mcmc.parsimony import Parsimony
from glsw.phylo.mcmc.starts import Starts
from glsw.phylo.mcmc.tree import ROOT, Tree
from glsw.phylo.options import ChainOptions
from glsw.phylo.samples import Samples

_TREE_LENGTH_RATE = 0.1


def tree_prior(lengths: list[float]) -> float:
    """A uniform topology, an exponential total length, and flat Dirichlet shares of that."""
    total, branches = sum(lengths), len(lengths) - 1
    return _tree_constant(branches) - _TREE_LENGTH_RATE * total - (branches - 1) * log(total)


@cache
def _tree_constant(branches: int) -> float:
    log_topologies = sum(map(log, range(1, branches, 2)))
    return log(_TREE_LENGTH_RATE) + lgamma(branches) - log_topologies


def model_prior(model: Model, free: tuple[str, ...]) -> float:
    total = 0.0
    for name in free:
        value = getattr(model, name)
        if name == "alpha":  # exponential, with mean 1
            total += -value if LEAST_ALPHA <= value <= MOST_ALPHA else -inf
        elif name in ("kappa", "kappa_ct"):  # kappa / (1 + kappa) is uniform
            total += -2 * log1p(value) if LEAST_SHARE <= value <= 1 / LEAST_SHARE else -inf
        elif name == "pinv":
            total += 0.0 if LEAST_SHARE <= value <= 1 - LEAST_SHARE else -inf
        else:  # flat Dirichlet
            total += lgamma(len(value)) if min(value) >= LEAST_SHARE else -inf
    return total


class Chain:
    """One Markov chain: its state, and the slots that hold its partial likelihoods."""

    def __init__(self, number: int, tree: Tree, model: Model, free: tuple[str, ...] = ()) -> None:
        """Chains that share a likelihood need different numbers, from 0 up."""
        self.tree, self.model, self._free = tree, model, free
        self.log_likelihood = 0.0
        first, stop = slot_count(tree.taxa, number), slot_count(tree.taxa, number + 1)
        self._slots = [~tip for tip in range(tree.taxa)] + list(range(first, stop, 2))
        self._model_prior = model_prior(model, free)
        self._flipped: list[int] = []
        self._proposal = (model, self._model_prior, 0.0, 0.0)
        self.log_prior = 0.0

    def whole_request(self) -> Request:
        return self.model, self._updates(self.tree.inner_nodes())

    def begin(self, log_likelihood: float) -> None:
        """Take the answer to `whole_request`."""
        self.log_likelihood = log_likelihood
        self.log_prior = self._model_prior + tree_prior(self.tree.lengths)

    def propose(self, move: Move, rng: Random, width: float) -> Request | None:
        """None if the proposal is rejected already. Otherwise `decide` must follow."""
        tree, model, prior = self.tree, self.model, self._model_prior
        if move.on_tree:
            hastings, stale = move.on_tree(tree, rng, width)
        else:
            hastings, model = move.changed_model(model, rng, width)
            prior, stale = model_prior(model, self._free), tree.inner_nodes()
        if hastings + prior == -inf:
            tree.undo()
            return None
        self._proposal = model, prior, prior + tree_prior(tree.lengths), hastings
        return model, self._updates(stale)

    def decide(self, log_likelihood: float, heat: float, log_uniform: float) -> bool:
        """As in MrBayes, heat flattens the prior as well as the likelihood."""
        model, prior_of_model, prior, hastings = self._proposal
        gain = log_likelihood - self.log_likelihood + prior - self.log_prior
        if log_uniform < heat * gain + hastings:
            self.model, self._model_prior = model, prior_of_model
            self.log_likelihood, self.log_prior = log_likelihood, prior
            self.tree.keep()
            return True
        slots = self._slots
        for node in self._flipped:
            slots[node] ^= 1
        self.tree.undo()
        return False

    def _updates(self, stale: list[int]) -> list[Any]:
        slots, left, right, lengths = (
            self._slots,
            self.tree.left,
            self.tree.right,
            self.tree.lengths,
        )
        updates: list[Any] = []
        for node in stale:
            first, second = left[node], right[node]
            slots[node] = slot = slots[node] ^ 1
            updates += slot, slots[first], slots[second], lengths[first], lengths[second]
        top = left[ROOT]
        updates += NO_SLOT, slots[top], slots[ROOT], lengths[top], 0.0
        self._flipped = stale
        return updates


@dataclass
class Run:
    rng: Random
    chains: list[Chain]  # the cold one first
    tunings: list[list[Tuning]]  # [temperature][move]; they stay behind when chains swap
    samples: Samples
    swaps: int = 0


class Sampler:
    def __init__(
        self,
        guide: Parsimony,
        choice: ModelChoice,
        options: ChainOptions,
        start: Edges | None = None,
    ) -> None:
        """With no `start`, every chain has a quick parsimony tree of its own."""
        self.choice, self.options = choice, options
        self.generation = 0
        self.moves = moves_for(guide.taxa, choice.free, guide)
        total = sum(move.weight for move in self.moves)
        self._thresholds = list(accumulate(move.weight / total for move in self.moves))[:-1]
        self._heats = [1 / (1 + options.heating * rank) for rank in range(options.chains)]
        starts = Starts(guide, start)
        self.runs = [self._new_run(number, starts) for number in range(options.runs)]

    def _new_run(self, number: int, starts: Starts) -> Run:
        rng, count = Random(f"{self.options.seed} {number}"), self.options.chains
        chains = []
        for rank in range(count):
            tree = starts.draw(rng)
            chains.append(Chain(number * count + rank, tree, self.choice.start, self.choice.free))
        tunings = [[Tuning(move.width) for move in self.moves] for _ in chains]
        columns = ["Gen", "LnL", "LnPr", "TL", *self.choice.columns]
        return Run(rng, chains, tunings, Samples(columns, [], []))

    def begin(self, likelihood: Likelihood) -> None:
        """Fill the likelihood's slots, for a new analysis or one that goes on."""
        chains = [chain for run in self.runs for chain in run.chains]
        for chain in chains:
            chain.tree.undo()  # a kernel that failed in `step` left its proposal undecided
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
