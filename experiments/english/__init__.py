"""The recipes of the English models in the package."""
