"""A run's TOML config: its keys, how it is read, and how a parameter sweep is expanded into its settings."""
