"""Other packages' environments by id, as parallel PettingZoo environments."""
