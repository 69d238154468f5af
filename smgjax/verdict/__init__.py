"""What follows a search: equal tuning, fresh seeds, and a comparison with an interval."""
