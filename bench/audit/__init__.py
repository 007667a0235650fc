"""The contract that every model must keep, as checks on a small town with a planted pattern."""
