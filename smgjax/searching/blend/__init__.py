"""The search over signals: tuning each, and evolving sums of them."""
