"""Users' environments: making, describing, checking, stepping and scoring them."""
