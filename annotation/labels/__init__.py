"""People's labels: their records, files, store and votes."""
