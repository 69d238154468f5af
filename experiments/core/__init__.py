"""What the scripts for the paper's tables and figures share."""
