"""From YAML files and overrides to validated descriptions of runs."""
