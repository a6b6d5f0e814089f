"""Users' environments: making, describing, stepping and scoring them. Imports no Ray."""
