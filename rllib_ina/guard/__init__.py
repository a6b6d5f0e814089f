"""After a growth, the team that plays changes only when the learner has beaten it."""
