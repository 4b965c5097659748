"""Text, JSON, XML, tables and numbers, whatever they describe."""
