"""Tables, made from stored results alone."""
