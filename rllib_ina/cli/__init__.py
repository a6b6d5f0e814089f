"""The command line. It parses and prints, and `rllib_ina.experiment` does the work."""
