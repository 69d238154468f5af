"""Training one candidate, and mapping that over a population and over devices."""
