"""What is bought about the columns: their types, ranges and frequencies, and synthetic rows like the private ones."""
