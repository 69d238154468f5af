"""Is there a better similarity function than the dot product for my data?"""
