"""The export for PostgreSQL with pgvector."""
