"""Self-contained HTML pages about a model: `api.save_report`."""
