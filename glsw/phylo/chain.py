"""One Markov chain: its state, and the slots that hold its partial likelihoods."""

from math import inf
from random import Random
from typing import Any

from glsw.phylo.likelihood import NO_SLOT, Request, slot_count
from glsw.phylo.models import Model
from glsw.phylo.moves import Move
from glsw.phylo.priors import model_prior, tree_prior
from glsw.phylo.tree import ROOT, Tree


class Chain:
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
