"""Full ranking in bounded memory, and measures of its quality."""
