"""Update rules. Each owns its settings, networks, action distribution, buffer and losses."""
