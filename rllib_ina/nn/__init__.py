"""Networks as functions of stacked weights."""
