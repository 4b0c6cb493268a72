"""Metropolis-coupled MCMC: independent runs, each of one cold chain and some heated ones."""

from bisect import bisect
from dataclasses import dataclass
from itertools import accumulate
from math import inf, log
from random import Random
from typing import Any

from glsw.errors import InputError
from glsw.phylo.io.newick import Edges
from glsw.phylo.likelihood import NO_SLOT, Likelihood, Request, slot_count
from glsw.phylo.likelihood.models import Model
from glsw.phylo.mcmc.moves import Move, Tuning, moves_for
from glsw.phylo.mcmc.parsimony import Parsimony
from glsw.phylo.mcmc.starts import Starts
from glsw.phylo.mcmc.tree import ROOT, Tree
from glsw.phylo.options import ChainOptions
from glsw.phylo.samples import Samples
from glsw.phylo.scheme import Models, Scheme


class Chain:
    """One Markov chain: its state, and the slots that hold each partition's partial likelihoods."""

    def __init__(self, number: int, tree: Tree, scheme: Scheme, models: Models = ()) -> None:
        """Chains that share a likelihood need different numbers, from 0 up."""
        self.tree, self.models, self._scheme = tree, models or scheme.starts, scheme
        self.log_likelihood = self.log_prior = 0.0
        first, stop = slot_count(tree.taxa, number), slot_count(tree.taxa, number + 1)
        slots = [~tip for tip in range(tree.taxa)] + list(range(first, stop, 2))
        self._slots = [slots.copy() for _ in self.models]
        self._values = [0.0] * len(self.models)  # each partition's log-likelihood
        self._model_prior = scheme.model_prior(self.models)
        self._flipped: list[int] = []
        self._proposal = (self.models, self.models, self._model_prior, 0.0, 0.0)

    def whole_requests(self) -> list[Request]:
        stale = self.tree.inner_nodes()
        return [(model, self._updates(model.part, stale)) for model in self.models]

    def begin(self, values: list[float]) -> None:
        """Take the answers to `whole_requests`."""
        self._values, self.log_likelihood = values, sum(values)
        self.log_prior = self._model_prior + self._tree_prior()

    def propose(self, move: Move, rng: Random, width: float) -> list[Request]:
        """Empty if the proposal is rejected already. Otherwise `decide` must follow."""
        tree, models, prior = self.tree, self.models, self._model_prior
        if move.on_tree:
            (hastings, stale), changed = move.on_tree(tree, rng, width), models
        else:
            assert move.on_models is not None
            hastings, models = move.on_models(models, rng, width)
            changed = tuple(model for model in models if model is not self.models[model.part])
            prior, stale = self._scheme.model_prior(models), tree.inner_nodes()
        if hastings + prior == -inf:
            tree.undo()
            return []
        self._proposal = models, changed, prior, prior + self._tree_prior(), hastings
        return [(model, self._updates(model.part, stale)) for model in changed]

    def decide(self, answers: list[float], heat: float, log_uniform: float) -> bool:
        """As in MrBayes, heat flattens the prior as well as the likelihood."""
        models, changed, prior_of_models, prior, hastings = self._proposal
        values = answers
        if len(changed) < len(models):
            values = self._values.copy()
            for model, answer in zip(changed, answers, strict=True):
                values[model.part] = answer
        log_likelihood = sum(values)
        gain = log_likelihood - self.log_likelihood + prior - self.log_prior
        if log_uniform < heat * gain + hastings:
            self.models, self._model_prior, self._values = models, prior_of_models, values
            self.log_likelihood, self.log_prior = log_likelihood, prior
            self.tree.keep()
            return True
        for model in changed:
            slots = self._slots[model.part]
            for node in self._flipped:
                slots[node] ^= 1
        self.tree.undo()
        return False

    def _tree_prior(self) -> float:
        return self._scheme.tree_prior(self.tree.lengths, self.tree.left[ROOT])

    def _updates(self, part: int, stale: list[int]) -> list[Any]:
        slots, left, right, lengths = (
            self._slots[part],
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


def whole_request(tree: Tree, model: Model, number: int = 0) -> Request:
    """For one tree's likelihood, in the slots of the chain with this number."""
    return Chain(number, tree, Scheme((model,))).whole_requests()[0]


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
        scheme: Scheme,
        options: ChainOptions,
        start: Edges | None = None,
    ) -> None:
        """With no `start`, every chain has a quick parsimony tree of its own."""
        self.scheme, self.options = scheme, options
        self.generation = 0
        self.moves = moves_for(guide.taxa, scheme, guide)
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
            chains.append(Chain(number * count + rank, tree, self.scheme))
        tunings = [[Tuning(move.width) for move in self.moves] for _ in chains]
        columns = ["Gen", "LnL", "LnPr", "TL", *self.scheme.columns]
        return Run(rng, chains, tunings, Samples(columns, [], []))

    def begin(self, likelihood: Likelihood) -> None:
        """Fill the likelihood's slots, for a new analysis or one that goes on."""
        chains = [chain for run in self.runs for chain in run.chains]
        for chain in chains:
            chain.tree.undo()  # a kernel that failed in `step` left its proposal undecided
        values = likelihood.evaluate([each for chain in chains for each in chain.whole_requests()])
        if -inf in values:
            raise InputError(
                "the data are impossible under this model. Fix no rate at 0, or drop the "
                "values in braces."
            )
        count = len(self.scheme.starts)
        for number, chain in enumerate(chains):
            chain.begin(values[number * count : (number + 1) * count])
        if not self.runs[0].samples.rows:
            self._sample()

    def step(self, likelihood: Likelihood) -> None:
        """One generation: a proposal for every chain, all judged together, and a swap a run."""
        moves, thresholds = self.moves, self._thresholds
        requests: list[Request] = []
        waiting = []
        for run in self.runs:
            rng = run.rng
            for chain, tunings, heat in zip(run.chains, run.tunings, self._heats, strict=True):
                number = bisect(thresholds, rng.random())
                move, tuning = moves[number], tunings[number]
                asked = chain.propose(move, rng, tuning.width)
                if not asked:
                    tuning.note(False, move.aim)
                else:
                    own = slice(len(requests), len(requests) + len(asked))
                    requests += asked
                    waiting.append((chain, own, heat, log(1 - rng.random()), tuning, move.aim))
        values = likelihood.evaluate(requests) if requests else []
        for chain, own, heat, log_uniform, tuning, aim in waiting:
            tuning.note(chain.decide(values[own], heat, log_uniform), aim)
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
            run.samples.rows.append(row + self.scheme.row(cold.models))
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
