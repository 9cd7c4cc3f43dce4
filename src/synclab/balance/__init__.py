"""Load balancing: decides which rank trains on which samples, so that unequal devices finish together.

Measuring speed:
    stopwatch     Times a rank's own work in each batch.
    time_model    Fits seconds = slope × work + overhead to those times.
    speeds        Shares the fitted models among the ranks.

Balancing by batch size:
    batch_sizes   Decides when to split the global batch anew, and loads this rank's share.
    share_limits  The constraints on a split. ``solver`` solves the integer program.
    deals         One global batch, as it is dealt to the ranks.
    trial         Checks that the loss allows unequal batches, with ``loss_graph`` and ``snapshot``.
    memory        Estimates how much more fits a device.

Balancing by the number of steps:
    step_counts   Gives each batch to the rank that would finish it first.
    feeds         Loads the batches that a rank is given.

For both:
    ledger        The order of an epoch's samples, which is the same on all ranks.
    loaders       Loads chosen samples through the user's own DataLoader.
"""
