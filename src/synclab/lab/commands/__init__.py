"""One file for each command, with ``add_to`` for the parser. Each imports what is heavy only once it runs."""
