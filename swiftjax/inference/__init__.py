"""The `Parser`, and all that can be asked of a parse."""
