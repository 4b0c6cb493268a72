"""Tells whether the owner of this machine is using it."""

from glsw.pool.idle.monitor import IdleMonitor, IdleState, Probes
from glsw.pool.idle.processes import lower_priority, own_process_tree
from glsw.pool.idle.rules import IdleRules

__all__ = ["IdleMonitor", "IdleRules", "IdleState", "Probes", "lower_priority", "own_process_tree"]
