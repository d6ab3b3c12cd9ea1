"""Everything that people read, made from a run's tables: pages, figures, exports and terminal text."""
