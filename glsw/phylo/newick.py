"""Where pickles made by glsw 0.1.0 look for a Posterior's trees."""

from glsw.phylo.io.newick import Edges

__all__ = ["Edges"]
