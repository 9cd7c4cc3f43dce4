"""Each function that is marked ``@case`` runs on every rank, and raises if the contract is broken."""
