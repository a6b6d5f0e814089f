"""Training methods over seeds, and answering from their runs whether growing paid."""
