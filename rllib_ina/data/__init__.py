"""From rollouts to batches: returns, buffers and normalisers."""
