"""Code that exports carry a copy of, and the SQL that they are filled into."""
