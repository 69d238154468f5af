"""The search: a proposer, a fitness function and an equivalence rule in one loop."""
