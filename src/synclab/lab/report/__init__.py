"""Makes a study's summary, ranking and HTML page from its run folders.

A ``Record`` is one finished run. An ``Entrant`` is one algorithm's records, over its seeds. A ``Race`` holds
the entrants that share a task and a cluster, and ``Standings`` ranks a race to DDP's quality. ``build.py``
writes the files.
"""
