"""The implementation of partial averaging. ``synclab.algorithms.PartialAveraging`` states the rule.

Read ``naive`` first: it is the whole rule in one function, and the tests compare the rest with it. Then read
``averager``, which calls all the other parts.

The rule, with x a replica's weights and θ the weights that all replicas know:
    lead          Lead: estimates the momentum c, and keeps the model at x + 0.7 r.
    weights       Average, before and after the all-reduce: forms x + r − θ, and adds d − q to x.
    exchange      Average, the all-reduce itself: d = Σ w q.
    quantiser     Q, which rounds to 2, 4 or 8 bits.
    theta         θ, kept in host memory.
    boost         Boost: the outer step on each matrix.
    observations  The shortening k, the pace, and the bound on the loss. ``drift`` measures for that bound.
    mean          The replicas' mean, for a validation, a checkpoint and the end of training.

What is sent when:
    blocks        The model as a table of blocks of 64 values. A fragment is a run of blocks.
    schedule      Starts the exchanges, and tells when each is due.
    budget        Estimates the link, and sizes the next exchange. ``stalls`` does so under packet loss.
    swaps         Tells the link's time from the waits of two sites, of which one may be ahead.
    report        The timings and norms that travel with each exchange.
    quiet_time    Keeps exchanges out of the way of the training loop's own collectives.

Special cases:
    tiers         The routes of a cluster that has sites. ``mixing`` averages and boosts inside a site.
    shadows       Optimisers that keep their own copy of the weights.
    migration     Checkpoints of an earlier form of the rule.
"""
