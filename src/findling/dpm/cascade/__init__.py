"""The star cascade: parts are scored only where an object is still likely."""
