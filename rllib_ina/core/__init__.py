"""Teams, networks, replay and update rules in plain PyTorch. Imports no Ray."""
