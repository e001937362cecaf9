"""The git side of agents: their worktrees, what they changed, and commits between machines."""
