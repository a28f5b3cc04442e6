"""The run folder, its settings and plug-ins, and import and export."""
