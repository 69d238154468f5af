"""Queries, documents and judgements: their files, their vectors, BM25 and pools."""
