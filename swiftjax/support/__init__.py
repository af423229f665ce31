"""Files, the machine, byte spans and tables. Nothing here knows about parsing."""
