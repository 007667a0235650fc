"""The leak guard: real queries are asked again on a log that ends before their targets."""
