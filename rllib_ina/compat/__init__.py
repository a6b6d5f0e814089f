"""The only modules that reach private parts of Ray and torch."""
