"""Takes over a script that builds ``DistributedDataParallel`` itself."""
