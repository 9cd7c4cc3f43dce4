"""``make results``: keeps a record of each published run, and builds the results pages from the records.

studies     which studies are published, and which blocks of the pages each fills
behaviours  the revisions by which a record becomes outdated
records     the format of published/runs/
ledger      which runs a study needs, and which of them have a current record
training    trains the others through the Snakemake workflow
tables      the Markdown tables
pages       writes the tables and plots into docs/
"""
