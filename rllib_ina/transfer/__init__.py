"""What a team carries through a change of size: weights and advice."""
