"""The learning side of a team: the trainer, its optimiser and its traced update."""
