"""Training one candidate, and mapping that over a population, cores, devices and machines."""
