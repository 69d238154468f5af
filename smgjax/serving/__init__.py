"""What is done with a trained formula: recommending, and exporting it to other systems."""
