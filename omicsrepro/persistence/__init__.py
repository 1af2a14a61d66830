"""Model files: skops archives that load only allow-listed types, and earlier versions' pickles."""
